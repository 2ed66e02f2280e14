"""How a `Fit` shows itself, as text and as HTML."""

import textwrap
from functools import partial
from html import escape
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from parsimix.summaries.clusters import counts
from parsimix.summaries.clusters.clustering import Clustering
from parsimix.summaries.clusters.counts import format_set, k_posterior
from parsimix.summaries.clusters.separation import separating_columns
from parsimix.tables.discrete import ORDINAL
from parsimix.tables.reading import shorten

_WIDTH = 100
_MAX_CLUSTERS = 15
_MAX_COLUMNS = 6
_BEST_COLUMNS = 3
_WEAK_SUPPORT = 0.8  # odds of four to one


class _Report(NamedTuple):
    title: str
    facts: dict[str, str]
    table: pd.DataFrame  # of text
    notes: list[str]


def as_text(fit: Clustering, automatic: bool, interrupted: bool) -> str:
    """Describe a fit for a terminal."""
    report = _report(fit, automatic, interrupted)
    facts = [_wrap(f"{name:<10}", text) for name, text in report.facts.items()]
    notes = [_wrap("- ", note) for note in report.notes]
    table = report.table.to_string(line_width=_WIDTH)
    sections = ["\n".join([report.title, *facts]), table, "\n".join(notes)]
    return "\n\n".join(filter(None, sections))


def as_html(fit: Clustering, automatic: bool, interrupted: bool) -> str:
    """Describe a fit for Jupyter. Colours are inherited, so that dark themes work."""
    report = _report(fit, automatic, interrupted)
    left = 'style="text-align:left;vertical-align:top;padding:2px 10px 2px 0"'
    facts = "".join(
        f"<tr><th {left}>{name}</th><td {left}>{escape(text)}</td></tr>"
        for name, text in report.facts.items()
    )
    table = _html_table(report.table)
    checks = _html_table(fit.verdict.table.round({"r_hat": 3, "ess": 0}))
    notes = "".join(f"<li>{escape(note)}</li>" for note in report.notes)
    edge = "#0072B2" if fit.verdict.converged else "#D55E00"
    # The classes stop MathJax from reading the $ in a column name as mathematics.
    return (
        '<div class="tex2jax_ignore mathjax_ignore" '
        f'style="border-left:4px solid {edge};padding-left:12px;max-width:60em">'
        f"<p><strong>{escape(report.title)}</strong></p>"
        f'<table style="margin-left:0;table-layout:auto">{facts}</table>'
        f'<div style="overflow-x:auto;margin:8px 0;width:fit-content;max-width:100%">{table}</div>'
        f"<ul>{notes}</ul><details><summary>Convergence checks</summary>{checks}</details></div>"
    )


def _html_table(frame: pd.DataFrame) -> str:
    styled = '<table cellpadding="4" style="text-align:right"'
    return frame.to_html(border=0, na_rep="").replace("<table", styled, 1)


def _wrap(lead: str, text: str) -> str:
    return textwrap.fill(text, _WIDTH, initial_indent=lead, subsequent_indent=" " * len(lead))


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _report(fit: Clustering, automatic: bool, interrupted: bool) -> _Report:
    family, table = fit.mixture.family, fit.mixture.table
    n_rows, n_columns = len(table.index), len(table.names)
    columns = separating_columns(table, fit.labels, _MAX_COLUMNS)
    sizes = fit.groups["posterior"].sizes
    chosen = "; chosen automatically, see fit.comparison" if automatic else ""
    rank = f", at most {family.rank}" * family.low_rank
    facts = {
        "Clusters": _describe_count(fit),
        "Apart in": _describe_columns(fit, columns),
        "Gaussians" if table.columns else "Classes": _describe_components(fit),
        "Family": f"{family.name} ({family.description}{rank}){chosen}" * bool(table.columns),
        "Kinds": _describe_kinds(fit),
        "Prior": repr(fit.mixture.partition),
        "Transform": _describe_transforms(fit),
        "Scaling": _describe_scaling(fit),
        "Rounding": _describe_steps(fit),
        "Sampling": f"{_count(sizes['chain'], 'chain')} of {_count(sizes['draw'], 'draw')}"
        + (", when interrupted. " if interrupted else ". ")
        + fit.verdict.advice,
    }
    unknown = ("Gaussians", "Family", "Prior", "Scaling") if fit.mixture.by_hand else ()
    facts = {name: text for name, text in facts.items() if text and name not in unknown}
    clusters = fit.table()
    notes = [_explain_count(fit), _explain_support(clusters), _explain_cuts(clusters), *table.notes]
    n_outliers = int((fit.input_labels < 0).sum())
    outliers = f" and {_count(n_outliers, 'outlier')}" if n_outliers else ""
    title = (
        f"parsimix fit: {_count(fit.n_clusters, 'cluster')}{outliers} in "
        f"{_count(n_rows, 'row')} × {_count(n_columns, 'column')}"
    )
    return _Report(
        title, facts, _format_clusters(fit, clusters, columns), list(filter(None, notes))
    )


def _number(value: float, scale: float) -> str:
    """Write `value` with enough digits to show a hundredth of `scale`."""
    decimals = 2 - int(np.floor(np.log10(scale)))
    if -4 <= decimals <= 6 and abs(value) < 1e12:
        return f"{value:z.{max(decimals, 0)}f}"
    digits = 2 + int(np.log10(max(abs(value) / scale, 1)))
    return f"{value:.{min(digits, 15)}e}"


def _describe_scaling(fit: Clustering) -> str:
    mixture = fit.mixture
    if not mixture.standardize:
        return "none: the prior is stated in the data's units"
    columns = zip(fit.mixture.table.columns, mixture.center, mixture.scale, strict=True)
    phrases = [f"{name} {_number(c, s)} ± {_number(s, s)}" for name, c, s in columns]
    recorded = [name not in mixture.table.transforms for name in mixture.table.columns]
    phrases = list(compress(phrases, recorded))
    listed = shorten(phrases, _MAX_COLUMNS)
    shared = mixture.family.one_scale and len(phrases) > 1
    return listed + (" (this family takes one scale for all columns)" if shared else "")


def _describe_kinds(fit: Clustering) -> str:
    table, by_kind = fit.mixture.table, dict[str, list[str]]()
    # An order that was not stated could be the wrong one, so it is shown.
    orders = {
        column.name: f" ({shorten([*map(str, column.levels)]).replace(', ', ' < ')})"
        for column in table.answers
        if column.kind == ORDINAL and not column.is_numeric
    }
    for name, kind in table.kinds.items() if table.answers else ():
        by_kind.setdefault(kind, []).append(name + orders.get(name, ""))
    return "; ".join(f"{kind}: {shorten(names, _MAX_COLUMNS)}" for kind, names in by_kind.items())


def _describe_steps(fit: Clustering) -> str:
    steps = zip(fit.mixture.table.columns, fit.mixture.table.resolution, strict=True)
    listed = shorten([f"{name} {step:.4g}" for name, step in steps if step > 0], _MAX_COLUMNS)
    return f"values stand for intervals of width: {listed}" if listed else ""


def _describe_transforms(fit: Clustering) -> str:
    transforms = fit.mixture.table.transforms.items()
    listed = shorten([f"{name} as {transform}" for name, transform in transforms], _MAX_COLUMNS)
    return f"{listed}. Results are in the data's units." if listed else ""


def _describe_count(fit: Clustering) -> str:
    posterior = fit.count_posterior
    if not fit.verdict.converged:
        return f"no probabilities, as the chains have not converged; draws have {_span(posterior)}"
    likeliest = posterior.nlargest(4).sort_index()
    listed = ", ".join(f"P({k}) = {p:.2f}" for k, p in likeliest.items() if p >= 0.005)
    return f"{listed}; 90% credible set {format_set(counts.credible_set(posterior, 0.9))}"


def _span(posterior: pd.Series) -> str:
    fewest, most = posterior[posterior > 0].index[[0, -1]]
    return str(fewest) if fewest == most else f"{fewest} to {most}"


def _describe_columns(fit: Clustering, columns: list[int]) -> str:
    names = [fit.mixture.table.names[j] for j in columns[:_BEST_COLUMNS]]
    return ", then ".join(names) if fit.n_clusters > 1 and len(columns) > 1 else ""


def _describe_components(fit: Clustering) -> str:
    if not fit.is_grouped:
        return "each is a cluster"
    posterior = k_posterior(fit.draws)
    credible = format_set(counts.credible_set(posterior, 0.9))
    if not fit.verdict.components_converged:
        credible = f"about {posterior @ posterior.index:.0f}"
    merged = "merged unless a valley or their shapes part them" if fit.mixture.merge else "unmerged"
    return f"{credible} describe the density, {merged}"


def _explain_count(fit: Clustering) -> str:
    mode, found = fit.count_posterior.idxmax(), fit.n_clusters
    if mode == found or not fit.verdict.converged:
        return ""
    opening = f"The most probable number is {mode}, but the labels have {_count(found, 'cluster')}"
    if mode < found:
        return f"{opening}: they keep apart groups that most draws join."
    return f"{opening}: they leave out groups that are tiny, close, or not the same in each draw."


def _explain_support(clusters: pd.DataFrame) -> str:
    weak = clusters.index[clusters["support"] < _WEAK_SUPPORT].tolist()
    if not weak:
        return ""
    return (
        f"Weakly supported: {'cluster' if len(weak) == 1 else 'clusters'} {format_set(weak)[1:-1]}"
        f", merged with another in over {1 - _WEAK_SUPPORT:.0%} of the draws. "
        f"fit.regroup({max(1, len(clusters) - len(weak))}) gives a coarser answer."
    )


def _explain_cuts(clusters: pd.DataFrame) -> str:
    if len(clusters) <= _MAX_CLUSTERS and clusters.shape[1] <= 3 + _MAX_COLUMNS:
        return ""
    return "The table is cut short; fit.clusters() has all of it."


def _format_clusters(fit: Clustering, clusters: pd.DataFrame, columns: list[int]) -> pd.DataFrame:
    shown, table = clusters.iloc[:_MAX_CLUSTERS], fit.mixture.table.as_recorded
    formats = {"size": "{:,}", "support": "{:.2f}", "weight": "{:.3f}"}
    text = {name: shown[name].map(form.format) for name, form in formats.items() if name in shown}
    typical = fit.parameters.typical if fit.draws.has_parameters else {}
    for name, (heading, _) in typical.items():
        if (j := table.names.index(name)) in columns:
            scale = table.scale[j] if j < len(table.columns) else 1.0
            is_level = heading.startswith("commonest")
            text[heading] = shown[heading].map(str if is_level else partial(_number, scale=scale))
    for name in shown.columns[3 + len(typical) :][
        :_MAX_COLUMNS
    ]:  # the user's own, and known labels
        text[name] = shown[name].map(str if name == "known" else "{:.3g}".format, "ignore")
    return pd.DataFrame(text).astype(object).fillna("").rename_axis(index=None, columns="cluster")
