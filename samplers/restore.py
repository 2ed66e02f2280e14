"""From one draw of the PyMC model's variables back to a chain: the inverse of `export`.

A draw is all that a chain needs to go on, so nothing about the sampler is ever saved.
"""

from collections.abc import Mapping

import numpy as np

from parsimix.models.components.covariances import form_name
from parsimix.models.components.families import Form, Turn
from parsimix.samplers import engine
from parsimix.samplers.chain import Chain
from parsimix.samplers.numbering import Numbering
from parsimix.samplers.schedule import Moves
from parsimix.samplers.state import to_band

_CELL_SWEEPS = 10  # one is exact for missing cells; rounded ones follow each other


def restore(chain: Chain, draw: Mapping[str, np.ndarray]) -> None:
    """Put `chain` at `draw`. Latent cells, which are not stored, are drawn given it."""
    labels = draw["labels"][chain.rows.order]
    slots, clusters = np.unique(labels, return_inverse=True)
    chain.numbering = Numbering(labels)
    chain.set_labels(clusters)
    _restore_hyperparameters(chain, draw)
    _restore_components(chain, draw, slots)
    if chain.rows.cell_period:
        chain.follow(Moves())  # the labels hold still
        for _ in range(_CELL_SWEEPS):
            chain.run(engine.DRAW_CELLS)
        chain.run(engine.RECOUNT)


def _restore_hyperparameters(chain: Chain, draw: Mapping[str, np.ndarray]) -> None:
    now = chain.state.now
    chain.latent = {name: draw[name].item() for name in chain.latent}
    if now.kappa_limit:
        now.kappa = draw["kappa"]
    if now.dof_shape:
        now.dof = chain.rows.d + 1 + draw["excess_dof"]
    if now.spread_shape:
        chain.state.scale[:, 0] = now.dof * draw["spread"]


def _restore_components(chain: Chain, draw: Mapping[str, np.ndarray], slots: np.ndarray) -> None:
    state, family, k = chain.state, chain.family, len(slots)
    unit, d = chain.mixture.scale, chain.rows.d
    state.mean[:k] = (draw["means"][slots] - chain.mixture.center) / unit

    forms = draw[form_name(family)][slots if family.own_form else None]
    if family.form == Form.MATRIX:
        factors = np.linalg.cholesky(forms) / unit[:, None]
        roots = np.array([to_band(root, d) for root in np.linalg.inv(factors)])
    else:
        roots = (unit / np.sqrt(forms.reshape(len(forms), -1)))[..., None]
    state.volume[:k] = draw["volumes"][slots] if family.own_volume else 1.0
    if family.shared_volume:
        state.now.volume = draw["volume"] / np.exp(2 * np.log(unit).mean())
        state.volume[:k] = np.exp(-2 * np.log(roots[..., 0]).mean(axis=1))
        roots *= np.sqrt(state.volume[:k, None, None])
    (state.own_root[:k] if family.own_form else state.shared_root[None])[:] = roots

    if family.turn == Turn.OWN:
        state.rotation[:k] = draw["rotations"][slots]
    elif family.turn == Turn.SHARED:
        state.shared_rotation[:] = draw["rotation"]
