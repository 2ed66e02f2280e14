"""From one draw of the PyMC model's variables back to a chain: the inverse of `export`.

A draw is all that a chain needs to go on, so nothing about the sampler is ever saved.
"""

from collections.abc import Mapping

import numpy as np

from parsimix.samplers import engine
from parsimix.samplers.chain import Chain
from parsimix.samplers.components.gaussian import start
from parsimix.samplers.numbering import Numbering

_CELL_SWEEPS = 10  # one is exact for missing cells; rounded ones follow each other


def restore(chain: Chain, draw: Mapping[str, np.ndarray]) -> None:
    """Put `chain` at `draw`. Latent cells, which are not stored, are drawn given it."""
    labels = draw["labels"][chain.rows.order]
    slots, clusters = np.unique(labels, return_inverse=True)
    chain.numbering = Numbering(labels)
    chain.set_labels(clusters)
    chain.latent = {name: draw[name].item() for name in chain.latent}
    start.restore(chain.component, chain.mixture, draw, slots)
    if chain.rows.cell_period:
        for _ in range(_CELL_SWEEPS):
            chain.run(engine.DRAW_CELLS)
