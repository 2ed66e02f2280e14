"""Show that the exactness tests can fail: break one term of a move, and run the test for it.

    python tests/mutations.py [NAME ...]

Each mutant is a copy of the package and compiles afresh, so this is not part of the test command.
"""

import os
import subprocess
import sys
import tempfile

from folders import ROOT, copy_package

ALONE = "test_enumeration.py::test_each_move_alone_follows_the_posterior"
SPARSE = "test_enumeration.py::test_births_under_a_sparse_prior"
JOINT = "test_joint_distribution.py::test_every_family_with_learned_hyperparameters"
FIXED = "test_joint_distribution.py::test_a_fixed_scale_with_learned_dof"
CELLS = "test_joint_distribution.py::test_missing_and_rounded_cells"
LIGHT = "test_enumeration.py::test_long_moves_agree_with_the_collapsed_sweep[light]"
LONG_LIGHT = "test_enumeration.py::test_light_sweeps_at_length"
SHAPE = "test_sweeps.py::test_a_shape_follows_its_posterior"
MIRROR = "test_sweeps.py::test_mirrored_parameters_follow_their_conditional"
WEIGHTED = "test_weights.py::test_a_weighted_row_is_copies_that_keep_together[VVV]"
POWERED = "test_weights.py::test_a_powered_likelihood"
TOGETHER = "test_weights.py::test_weights_a_power_and_precisions_together[VVV]"
LIGHT_WEIGHTED = "test_weights.py::test_light_sweeps_of_weighted_rows_at_length"
RATIO = "test_weights.py::test_a_predictive_is_a_ratio_of_evidences[VVV-False]"
WEIGHTED_CELL = "test_weights.py::test_a_latent_cell_of_a_weighted_row"
DISCRETE = "test_discrete_exactness.py::test_each_move_alone"
LOW_RANK = "test_latent_exactness.py::test_each_move_of_a_low_rank_family"
EVIDENCE = "test_evidence.py::test_every_family_with_a_fixed_prior[13-VVV]"
OTHER = "test_another_component.py::test_each_move_follows_the_posterior"
KIND = "test_composition_exactness.py::test_"
INDEPENDENT = f"{KIND}independent_means_and_lkj_correlations[VVV]"
COUPLED = "test_coupled_moves.py::test_each_move_with_little_else"

# name: (file, right text, wrong text, test)
# fmt: off
MUTANTS = {
    "collapsed": ("partition", "math.log(size - self.discount)", "math.log(size)", f"{ALONE}[VVI]"),
    "blocked": ("moves/blocked", "if_less(first[k], rank,", "if_less(-1.0, rank,", f"{ALONE}[VII]"),
    "opposite": ("moves/blocked", "allowed + share * arc", "allowed + 0.5 * arc", f"{ALONE}[VII]"),
    "light_join": ("moves/light_clusters", "score + clusters.log_mass[k] -", "score -", LIGHT),
    "light_leave": ("moves/light_clusters", "data, i, old == k)", "data, i, False)", LONG_LIGHT),
    "births": ("moves/births", " + (n_rows[old] == 2)", "", SPARSE),
    "pairs": ("moves/births", " + _log_elsewhere(clusters, j, k, odds)", "", f"{ALONE}[VVV]"),
    "leavers": ("moves/collapsed", "labels, k, growth[1],", "labels, k, growth[0],",
                f"{ALONE}[VVV]"),
    "way_back": ("moves/reallocation", "if needed < self._scan(", "if needed < 0 * self._scan(",
                 f"{ALONE}[VVV]"),
    "admission": ("admission", "- self.log_v[FEWER, K]", "- self.log_v[PRESENT, K]", EVIDENCE),
    "admitted_cells": ("*/*/cells", "i, j, row[j], center, sd)", "i, j, center, center, sd)",
                       "test_evidence.py::test_a_missing_cell_is_integrated_out"),
    "split": ("moves/split_merge", "n * (n - 1.0)", "n * n", f"{ALONE}[VVV]"),
    "split_other": ("moves/split_merge", "n * (n - 1.0)", "n * n", f"{OTHER}[split_merge]"),
    "new_shape": ("*/*/shapes", "- 0.5 * total_dof * math", "- 0.5 * (total_dof - 1) * math",
                  f"{ALONE}[EVV]"),
    "shape": ("*/*/shapes", " - (new - old))", " - 0.5 * (new - old))", SHAPE),
    "new_rotation": ("*/*/rotations", "extra * math.log(abs(cos))", "0.0", f"{ALONE}[EEV]"),
    "rotation": ("../numerics/givens", "across += con", "across -= con", f"{ALONE}[VVE]"),
    "mirror_gamma": ("../numerics/variates", "(3.0 * shape - 1.0)", "(3.0 * shape - 3.0)", MIRROR),
    "mirror_mean": ("*/*/parameters", "]) * math.sqrt(g.prior.kappa + ", "]) * math.sqrt(", MIRROR),
    "kappa": ("*/*/hyperparameters", "shape + 0.5 * K", "shape + 1 + 0.5 * K", f"{JOINT}[13-VVV]"),
    "dof": ("*/*/hyperparameters", "gain + hyperprior.shape * step",
            "gain + (hyperprior.shape - 1) * step", f"{JOINT}[13-VVV]"),
    "fixed_scale": ("*/*/prior", "factor\n        if self.of_spread.learned:",
                    "factor\n        if True:", f"{FIXED}[VVV]"),
    "spread": ("*/*/hyperparameters", "0.5 * prior.dof * precision", "0.4 * prior.dof * precision",
               f"{JOINT}[13-VVV]"),
    "sticks": ("export", "(rng, alphas) +", "(rng, alphas + 1) +", f"{JOINT}[0-EII]"),
    "empty_slots": ("*/*/export", "spherical, dof[draw],", "spherical, dof[draw] + 1,",
                    f"{JOINT}[13-VVV]"),
    "matrix": ("*/*/shared", "add_to(pooled, n)", "add_to(pooled, n - 1)", f"{JOINT}[6-EEE]"),
    "volume": ("*/*/shared", "return 0.5 * dof,", "return 0.5 * dof - 1,", f"{JOINT}[4-EVI]"),
    "trade": ("*/*/shared", "(d - K) * log_factor", "d * log_factor", f"{JOINT}[3-VEI]"),
    "missing": ("*/*/cells", ") - log_determinant", ") + log_determinant", f"{CELLS}[VVV]"),
    "rounded": ("*/*/cells", "root, white, j) * sd * sd", "root, white, j) * sd", f"{CELLS}[VVV]"),
    "weight_growth": ("partition", "cohesion(size + weight)", "cohesion(size + 1.0)", WEIGHTED),
    "weight_blocked": ("moves/blocked", "score * load(data.weights, tile)", "score", WEIGHTED),
    "weight_births": ("clusters", "return data.weight(i) * (", "return (", WEIGHTED),
    "weight_light": ("moves/light_clusters", "data.weight(i) * clusters", "clusters",
                     LIGHT_WEIGHTED),
    "weight_missing": ("moves/cells", "data.weight(i) * (", "(", f"{WEIGHTED_CELL}[missing]"),
    "weight_rounded": ("*/*/cells", "width * sd", "sd", f"{WEIGHTED_CELL}[rounded]"),
    "power_blocked": ("moves/blocked", "data.power * component", "component", f"{POWERED}[VVV]"),
    "power_predictive": ("*/*/predictive", "g.full and e == 1.0", "g.full", RATIO),
    "precision": ("*/*/evidence", "(prior.kappa + g.precision[k]))\n    if",
                  "(prior.kappa + g.exponent[k]))\n    if", TOGETHER),
    "stale_rows": ("steps/block", "self.chain.set_rows(rows)", "pass",
                   f"{KIND}residuals_as_data[mixture]"),
    "carried_means": ("steps/nuts", "= constants[gaps] + average", "= point[name]",
                      f"{KIND}residuals_as_data[nuts]"),
    "seats": ("coupled/seating", "best_free - best + np.log(total_free / total * ", "np.log(",
              "test_coupled_moves.py::test_each_move_with_little_else[conditional-VVI]"),
    "outcomes": ("clusters", " + self.outcomes.log_evidence(k)", "",
                 f"{KIND}an_outcome_with_an_effect_for_each_cluster"),
    "offer": ("coupled/seating", "(size + 1, len(seats))", "(0, len(seats))",
              "test_coupled_moves.py::test_more_clusters_than_slots_on_offer"),
    "terms": ("coupled/chain", "s.seating + s.terms +", "s.seating +",
              f"{KIND}a_repulsive_potential"),
    "mismatch": ("coupled/slots", "(tries.excess + tries.mismatch)", "tries.excess", INDEPENDENT),
    "walk": ("*/*/hyperparameters", "return new, hyperprior.shape * step", "return new, 0 * step",
             f"{COUPLED}[walk-VVV]"),
    "carry": ("*/*/reversible", "2.0 * gamma(rng, gained)", "gamma(rng, gained)",
              "test_coupled_moves.py::test_a_carried_matrix_follows_the_new_prior"),
    "concentration": ("*/discrete/component", "[which, 0] * math.log(value)",
                      "[which, 0] * math.log(value) * 3", f"{DISCRETE}[blocked-unknown]"),
    "own_level": ("*/discrete/component", "(sums[b] - own))", "sums[b])",
                  f"{DISCRETE}[collapsed-unknown]"),
    "classes": ("*/discrete/component", "ties / (end - first)", "1.0", f"{DISCRETE}[births-known]"),
    "stretch": ("*/low_rank/parameters", "0.5 * n + g.strength_shape", "0.5 * n + 1.0",
                f"{LOW_RANK}[LRE-collapsed]"),
    "error": ("*/gaussian/cells", "0.0, pull / precision", "0.0, 4 * pull / precision",
              "test_latent_exactness.py::test_errors_beside_a_censored_and_a_missing_cell[VVV]"),
    "held": ("coupled/chain", " + s.prior[s.K :].sum()", "", f"{COUPLED}[held-VVV]"),
    "nudge": ("../numerics/wishart", "+ 2.0 * enters", "+ enters", f"{COUPLED}[nudges-VVV]"),
}
# fmt: on


def is_caught(file, right, wrong, test):
    with tempfile.TemporaryDirectory() as folder:
        paths = (copy_package(folder) / "samplers").glob(f"{file}.py")
        (path,) = (path for path in paths if right in path.read_text(encoding="utf-8"))
        text = path.read_text(encoding="utf-8")
        assert text.count(right) == 1, f"{right!r} must stand once in {path.name}"
        path.write_text(text.replace(right, wrong), encoding="utf-8")
        command = [sys.executable, "-m", "pytest", "-q", "--tb=line", "-m", "", f"tests/{test}"]
        environment = os.environ | {"PYTHONPATH": folder}
        run = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    return run.returncode == 1 and "assert" in run.stdout.lower()


if __name__ == "__main__":
    survivors = 0
    for name in sys.argv[1:] or MUTANTS:
        caught = is_caught(*MUTANTS[name])
        survivors += not caught
        print(f"{name}: {'caught' if caught else 'SURVIVED'}", flush=True)
    sys.exit(survivors > 0)
