"""Containers: read-only folders, and limits on processors and memory."""

import os
import subprocess
import sys

import numpy as np
import pytest
from folders import copy_package

import parsimix as px
from parsimix.samplers.threads import count_threads


def test_threads_keep_to_the_limits(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 3)
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 64)
    assert [count_threads(cores) for cores in (None, 2, 8)] == [3, 2, 3]
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 1)
    assert [count_threads(cores) for cores in (None, 2)] == [1, 2]


def test_memory_keeps_to_the_limit(monkeypatch):
    monkeypatch.setattr("distributed.system.memory_limit", lambda: 2e8)
    with pytest.raises(ValueError, match="may use 0.2 GB"):
        px.fit(px.datasets.faithful(), "VVV", draws=100_000)


@pytest.mark.parametrize(
    "program",
    [
        "assert px.DirichletProcess(1.0).prior_k(10).idxmax() == 3",
        pytest.param(
            "assert px.fit(px.datasets.faithful()).n_clusters == 2", marks=pytest.mark.slow
        ),
    ],
    ids=["import", "fit"],
)
def test_nothing_is_writable_but_the_temporary_folder(program, tmp_path):
    """Permissions do not stop root, so files stand where the folders of caches would go."""
    package, blocked, temporary = copy_package(tmp_path), tmp_path / "file", tmp_path / "tmp"
    for module in package.rglob("__init__.py"):
        module.with_name("__pycache__").touch()
    blocked.touch()
    temporary.mkdir()
    environment = {"HOME": blocked / "home", "PYTHONPATH": tmp_path, "TMPDIR": temporary}
    run = subprocess.run(
        [sys.executable, "-c", f"import parsimix as px; print(px.__file__); {program}"],
        env={"PATH": os.environ["PATH"]} | {name: str(v) for name, v in environment.items()},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0 and str(package) in run.stdout, run.stderr
    assert not list(temporary.iterdir())


def test_a_legacy_generator_is_a_seed():
    first, second = (
        px.fit([0, 1, 5.5], "EII", draws=5, random_seed=np.random.RandomState(0), progressbar=False)
        for _ in range(2)
    )
    np.testing.assert_array_equal(first.means, second.means)
