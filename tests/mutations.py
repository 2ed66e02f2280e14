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
FIXED = "test_joint_distribution.py::test_a_fixed_scale_with_learned_dof"
CELLS = "test_joint_distribution.py::test_missing_and_rounded_cells"
GUESTS = "test_enumeration.py::test_long_moves_agree_with_the_collapsed_sweep[guests]"
LONG_GUESTS = "test_enumeration.py::test_light_sweeps_at_length"
SHAPE = "test_sweeps.py::test_a_shape_follows_its_posterior"
MIRROR = "test_sweeps.py::test_mirrored_parameters_follow_their_conditional"

# name: (kernel file, right text, wrong text, test)
MUTANTS = {
    "collapsed": ("collapsed", "log(others - s.now.discount)", "log(others)", f"{ALONE}[VVI]"),
    "blocked": ("blocked", "if_less(first[k], rank,", "if_less(-1.0, rank,", f"{ALONE}[VII]"),
    "opposite": ("blocked", "allowed + share * odds", "allowed + 0.5 * odds", f"{ALONE}[VII]"),
    "guests_join": ("light", " - math.log(s.count[k] - s.now.discount)", "", GUESTS),
    "guests_leave": ("light", "s.count[k] - 1 - s.now", "s.count[k] - s.now", LONG_GUESTS),
    "births": ("births", " + (count[old] == 2.0)", "", SPARSE),
    "pairs": ("births", " + log_cohesion(s, k)", "", f"{ALONE}[VVV]"),
    "split": ("split_merge", "size * (size - 1.0)", "size * size", f"{ALONE}[VVV]"),
    "new_shape": (
        "shapes",
        "half_total * math.log",
        "(half_total - 0.5) * math.log",
        f"{ALONE}[EVV]",
    ),
    "shape": ("shapes", " - (new - old))", " - 0.5 * (new - old))", SHAPE),
    "new_rotation": ("rotations", "extra * math.log(abs(cos))", "0.0", f"{ALONE}[EEV]"),
    "mirror_gamma": ("variates", "(3.0 * shape - 1.0) *", "(3.0 * shape - 3.0) *", MIRROR),
    "mirror_mean": (
        "parameters",
        "sqrt(s.now.kappa + s.count[k])\n\n",
        "sqrt(s.count[k])\n\n",
        MIRROR,
    ),
    "kappa": ("shared", "1.0 + 0.5 * now.K * len", "2.0 + 0.5 * now.K * len", f"{JOINT}[13-VVV]"),
    "dof": ("shared", "now.dof_shape * step", "(now.dof_shape - 1) * step", f"{JOINT}[13-VVV]"),
    "fixed_scale": ("shared", "if s.now.spread_shape > 0.0:  #", "if True:  #", f"{FIXED}[VVV]"),
    "fixed_scale_evv": (
        "shared",
        "if s.now.spread_shape > 0.0:  #",
        "if True:  #",
        f"{FIXED}[EVV]",
    ),
    "sticks": (
        "../export",
        "_log_gamma(rng, alphas)",
        "_log_gamma(rng, alphas + 1)",
        f"{JOINT}[0-EII]",
    ),
    "scale": ("shared", "shape, 0.5 * precision", "shape, 0.4 * precision", f"{JOINT}[13-VVV]"),
    "form": ("shared", "float(now.n))", "now.n - 1.0)", f"{JOINT}[6-EEE]"),
    "volume": ("shared", "0.5 * now.n * len", "0.5 * (now.n - 1) * len", f"{JOINT}[4-EVI]"),
    "trade": ("shared", "(d - now.K) * log_factor", "d * log_factor", f"{JOINT}[3-VEI]"),
    "rotation": ("rotations", "across += contrast", "across -= contrast", f"{ALONE}[VVE]"),
    "missing": ("cells", " - half_log_determinant", " + half_log_determinant", f"{CELLS}[VVV]"),
    "rounded": ("cells", "/ (sharpness * sharpness)", "/ sharpness", f"{CELLS}[VVV]"),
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
