"""Our BIC against mclust's, for every family with 1 to 4 components.

python benchmarks/criteria.py
"""

import numpy as np
from common import QUIET, run_r, show

import parsimix as px

TIE = 0.1


def gaps(data: object) -> np.ndarray:
    """Ours less mclust's, so that a negative gap is a higher likelihood."""
    theirs = run_r("criteria.R", data)
    ours = (px.choose_k(data, name, range(1, 5), random_seed=0, **QUIET) for name in theirs)
    return np.transpose([table.sort_values("k").bic for table in ours]) - theirs.to_numpy()


if __name__ == "__main__":
    sets = {
        "iris": px.datasets.iris(),
        "Old Faithful": px.datasets.faithful(),
        "blobs, 1,000 × 10": px.datasets.blobs(1000, 10, 3, 1.4, random_seed=1).data,
    }
    rows = {}
    for name, data in sets.items():
        gap = gaps(data)
        rows[name] = {"same": (abs(gap) <= TIE).sum(), "ours lower": (gap < -TIE).sum()}
        rows[name] |= {"mclust's lower": (gap > TIE).sum(), "by at most": np.nanmax(gap)}
        rows[name]["singular"] = np.isnan(gap).sum()
    show("BIC in 56 cases each", rows)
