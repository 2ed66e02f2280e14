"""Write reference.md from the docstrings: ``python docs/build_reference.py``."""

import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

import parsimix as px
from parsimix.samplers.checks.statistics import SamplerCheck
from parsimix.summaries.verdict import Verdict

PAGE = Path(__file__).with_name("reference.md")
_SECTION = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
_LISTS = ("Parameters", "Attributes", "Returns", "Raises")
# Methods that only PyMC, scikit-learn or the sampler calls.
_PROTOCOL = {
    "step", "competence", "reset_tuning", "check", "check_for", "given", "variables",
    "from_prior", "log_v_table", "log_total", "draw_sizes", "weight_shapes", "add_latent",
    "draw_latent", "log_latent", "conditional", "for_moves", "for_table", "check_limits",
    "draw_variables", "without_latent", "log_probabilities",
}  # fmt: skip


def public_objects() -> dict[str, Any]:
    """Everything that users can name, functions first, and the classes that they get back."""
    found = {f"px.{name}": getattr(px, name) for name in [*px.__all__, "ParsimixMixture"]}
    del found["px.datasets"]
    found = dict(sorted(found.items(), key=lambda item: inspect.isclass(item[1])))
    found |= {f"px.datasets.{name}": getattr(px.datasets, name) for name in px.datasets.__all__}
    return found | {"SamplerCheck": SamplerCheck, "Verdict": Verdict}


def public_members(owner: Any) -> Iterator[tuple[str, Any]]:
    """A class's methods and properties, but for those that a public base class lists."""
    if not inspect.isclass(owner):
        return
    listed = [base for base in owner.__mro__[1:] if base.__name__ in px.__all__]
    for name in dir(owner):
        member = inspect.getattr_static(owner, name)
        code = _unwrap(member)
        ours = inspect.isfunction(code) and code.__module__.startswith("parsimix")
        inherited = any(hasattr(base, name) for base in listed)
        if ours and not inherited and not name.startswith("_") and name not in _PROTOCOL:
            yield name, member


def docstring(thing: Any) -> str:
    """The object's own docstring; an inherited one would describe something else."""
    return inspect.cleandoc(_unwrap(thing).__doc__ or "")


def _unwrap(member: Any) -> Any:
    if isinstance(member, property):
        return member.fget
    if isinstance(member, cached_property):
        return member.func
    return getattr(member, "__func__", member)


def _signature(name: str, thing: Any) -> str:
    if isinstance(thing, property | cached_property):
        return name
    if inspect.isclass(thing):
        constructor = thing.__init__
        ours = getattr(constructor, "__module__", "").startswith("parsimix")
        if not (ours and name.startswith("px.")):
            return name
        thing = constructor
    shown = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(_unwrap(thing)).parameters.values()
        if parameter.name not in ("self", "cls", "_")
    ]
    return f"{name}{inspect.Signature(shown)}"


def _entries(body: str) -> str:
    """NumPy-style ``name : type`` entries as a Markdown list."""
    items = []
    for entry in re.split(r"\n(?=\S)", body.strip()):
        head, _, text = entry.partition("\n")
        name, _, kind = head.partition(" : ")
        lead = f"`{name}` ({kind})" if kind else f"`{name}`"
        items.append(f"- {lead}" + (f": {' '.join(text.split())}" if text else ""))
    return "\n".join(items)


def _markdown(text: str) -> str:
    opening, *sections = _SECTION.split(text.replace("``", "`"))
    parts = [opening.strip()]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            body = f"```pycon\n{body.strip()}\n```"
        parts += [f"**{title}**", _entries(body) if title in _LISTS else body.strip()]
    return "\n\n".join(parts)


def _table(frame: pd.DataFrame) -> str:
    rows = [frame.columns, ["---"] * frame.shape[1], *frame.to_numpy()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _describe(level: str, name: str, thing: Any) -> list[str]:
    heading = f"{level} `{name}`"
    if isinstance(thing, pd.DataFrame):
        return [heading, "A DataFrame, for K clusters in d columns:", _table(thing.reset_index())]
    signature = _signature(name, thing)
    call = [] if signature == name else [f"`{signature}`"]
    return [heading, *call, _markdown(docstring(thing))]


def build() -> str:
    """The whole page."""
    objects = public_objects()
    anchors: dict[str, str] = {}
    for name in objects:  # as GitHub makes them: px.Fit would collide with px.fit
        anchor = name.replace(".", "").lower()
        anchors[name] = f"{anchor}-1" if anchor in anchors.values() else anchor
    parts = [
        "# Reference",
        "Generated from the docstrings by `python docs/build_reference.py`. `px` is `parsimix`.",
        " ·\n".join(f"[`{name}`](#{anchor})" for name, anchor in anchors.items()),
    ]
    for name, thing in objects.items():
        parts += _describe("##", name, thing)
        for member_name, member in public_members(thing):
            parts += _describe("###", f"{name.removeprefix('px.')}.{member_name}", member)
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(build(), encoding="utf-8")
