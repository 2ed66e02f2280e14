"""How many components a PyMC model needs, and what its trace will then cost."""

import math
import warnings
from dataclasses import replace

import numpy as np

from parsimix.models.mixture import Mixture
from parsimix.models.partitions.builtin import DirichletProcess
from parsimix.models.variables import breaks_sticks, label_dtype, stacked_names
from parsimix.samplers.run import Run
from parsimix.samplers.trace import slot_bytes

_LARGE_TRACE = 1e9  # bytes, which PyMC copies more than once
_USUAL_DRAWS = 4 * 2000  # a long run of four chains
_SLOW_CHECKS = 20_000  # values in a draw; PyMC's checks take one or two milliseconds for each
_PILOT_ROWS = 10_000  # K grows only as their logarithm, and `choose_truncation` adds room


def with_defaults(mixture: Mixture) -> Mixture:
    """The mixture with defaults in place of the user's variables, for a pilot chain."""
    return replace(
        mixture,
        partition=DirichletProcess() if mixture.partition.variables else mixture.partition,
        prior=mixture.prior.given(**dict.fromkeys(mixture.prior.variables)),
    )


def pilot_k(mixture: Mixture) -> int:
    """The clusters that one short chain finds."""
    n = mixture.shape[0]
    rows = np.random.default_rng(0).permutation(n)[:_PILOT_ROWS]
    pilot = replace(with_defaults(mixture), table=mixture.table.take(rows))
    run = Run(pilot, {"tune": 0, "chains": 1, "cores": 1, "seed": 0})
    run.advance(10)
    return max(len(draw.sizes) for draw in run.workers[0].draws)


def choose_truncation(mixture: Mixture, k: int) -> int:
    """Components enough for the prior, and for a posterior with about `k` clusters."""
    n, partition = mixture.shape[0], mixture.partition
    many = math.ceil(1.25 * k + 4 * math.sqrt(k) + 2)  # a quarter more, and four Poisson deviations
    if not breaks_sticks(mixture):
        most = min(n, max(many + 16, int(partition.prior_k(n).cumsum().searchsorted(1 - 1e-5)) + 2))
        allowed = np.flatnonzero(np.isfinite(partition.from_prior()[0].log_v_table(n, most)))
        return most if partition.variables else int(allowed[-1])
    # Some row passes T sticks with probability below n (alpha / (alpha + 1))^T.
    alphas, risk = [vars(prior)["alpha"] for prior in partition.from_prior()], 1e-9
    alpha = float(np.quantile(alphas, 0.99))
    if len(alphas) > 1:  # a learned alpha is seldom as high as this
        alpha, risk = max(alpha, many / math.log1p(n / many) / 1.5), 1e-5
    return 2 + math.ceil(math.log(n / risk) / math.log1p(1 / alpha))


def warn_of_large_trace(mixture: Mixture, truncation: int) -> None:
    """Say what to pass to ``pm.sample`` if its defaults would be slow or fill memory."""
    (n, d), bounds = mixture.shape, mixture.table.bounds()
    whole = mixture.family.diagonal and not mixture.family.low_rank  # stored beside the variances
    parameters = truncation * (slot_bytes(mixture) + 8 * d * d * whole)
    labels = n * label_dtype(truncation).itemsize
    cells = 0 if bounds is None else np.count_nonzero(bounds[0] < bounds[1])
    size = _USUAL_DRAWS * (parameters + labels + 8 * cells)
    checked = n + cells + truncation * slot_bytes(mixture) // 8
    if size > _LARGE_TRACE:
        keep = ["K", "entropy"]
        if _USUAL_DRAWS * labels < _LARGE_TRACE / 2:
            keep += ["labels"]
        if _USUAL_DRAWS * parameters < _LARGE_TRACE / 2:
            keep += ["weights", *stacked_names(mixture)]
        message = (
            f"Four chains of 2,000 draws from this model will fill about {size / 1e9:,.1f} GB. "
            f"Call pm.sample(var_names={keep}, compute_convergence_checks=False), or px.fit, "
            "which bounds its trace."
        )
    elif checked > _SLOW_CHECKS:
        message = (
            f"PyMC will compute R-hat for each of about {checked:,} labels and other values, which "
            "takes longer than sampling. Call pm.sample(compute_convergence_checks=False), and "
            "read px.Fit(model, idata).diagnostics."
        )
    else:
        return
    warnings.warn(message, UserWarning, stacklevel=3)
