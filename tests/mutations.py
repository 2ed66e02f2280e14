"""Show that the exactness tests can fail: break one term of a move, and run the test for it.

    python tests/mutations.py [NAME ...]

Each mutant is a copy of the package and compiles afresh, so this is not part of the test command.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
ALONE = "test_enumeration.py::test_each_move_alone_follows_the_posterior"
SPARSE = "test_enumeration.py::test_births_under_a_sparse_prior"
JOINT = "test_joint_distribution.py::test_every_family_with_learned_hyperparameters"
CELLS = "test_joint_distribution.py::test_missing_and_rounded_cells"

# name: (kernel file, right text, wrong text, test)
MUTANTS = {
    "collapsed": (
        "collapsed",
        "math.log(others - s.now.discount)",
        "math.log(others)",
        f"{ALONE}[VVI]",
    ),
    "blocked": ("blocked", "if_less(first[k], rank,", "if_less(-1.0, rank,", f"{ALONE}[VII]"),
    "births": ("births", " + (count[old] == 2.0)", "", SPARSE),
    "split": ("split_merge", "size * (size - 1.0)", "size * size", f"{ALONE}[VVV]"),
    "shape": (
        "forms",
        "half_total * math.log(trace)",
        "(half_total - 0.5) * math.log(trace)",
        f"{ALONE}[EVV]",
    ),
    "rotation": ("rotations", "extra * math.log(abs(cos))", "0.0", f"{ALONE}[EEV]"),
    "parameters": (
        "shared",
        "1.0 + 0.5 * now.K * len(s.scale)",
        "0.5 * now.K * len(s.scale)",
        f"{JOINT}[13-VVV]",
    ),
    "cells": ("cells", " - half_log_determinant", " + half_log_determinant", f"{CELLS}[VVV]"),
}


def is_caught(kernel, right, wrong, test):
    with tempfile.TemporaryDirectory() as folder:
        package = Path(folder, "parsimix")
        for source in ("api", "models", "samplers", "summaries"):
            target = package if source == "api" else package / source
            shutil.copytree(ROOT / source, target, ignore=shutil.ignore_patterns("__pycache__"))
        path = package / "samplers" / "kernels" / f"{kernel}.py"
        text = path.read_text(encoding="utf-8")
        assert text.count(right) == 1, f"{right!r} must stand once in {path.name}"
        path.write_text(text.replace(right, wrong), encoding="utf-8")
        command = [sys.executable, "-m", "pytest", "-q", "--tb=line", f"tests/{test}"]
        environment = os.environ | {"PYTHONPATH": folder}
        run = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    return run.returncode == 1 and "AssertionError" in run.stdout


if __name__ == "__main__":
    survivors = 0
    for name in sys.argv[1:] or MUTANTS:
        caught = is_caught(*MUTANTS[name])
        survivors += not caught
        print(f"{name}: {'caught' if caught else 'SURVIVED'}", flush=True)
    sys.exit(survivors > 0)
