"""Save a `Fit` as one netCDF file and load it again. docs/format.md describes the layout."""

import ast
import io
import json
import os
import shutil
from contextlib import suppress
from dataclasses import fields, replace
from importlib.metadata import version
from numbers import Real
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from parsimix.encoding import (
    decode_frame,
    decode_index,
    decode_label,
    encode_frame,
    encode_index,
    encode_label,
)
from parsimix.migration import from_format_1, from_format_2, from_format_3
from parsimix.models.mixture import Mixture
from parsimix.summaries.clusters.clustering import Clustering
from parsimix.tables.discrete import DiscreteColumn
from parsimix.tables.rounding import Rounding
from parsimix.tables.table import Table
from parsimix.tables.transforms import from_plain, to_plain

FORMAT = 4  # `migration` brings earlier ones up to it

_OWN_GROUP = "parsimix"
_TABLE_ARRAYS = {  # those that a table may lack, with their dimensions
    "source_row": ("modelled_row",),
    "distinct_row": ("row",),
    "input_known": ("row",),
    "input_errors": ("row", "data_column"),
}
_SMALL_DRAW = 10_000  # bytes
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"


class Result(NamedTuple):
    """All that a `Fit` is made from."""

    clustering: Clustering
    run: dict[str, Any] | None = None
    comparison: pd.DataFrame | None = None
    interrupted: bool = False


def write(path: str | os.PathLike, fit: Result) -> None:
    """Write `fit` to `path`, replacing an existing file only once the new one is complete."""
    target = _as_path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to '{path}': the folder does not exist.")
    if target.is_dir():
        raise IsADirectoryError(f"Cannot save to '{path}': it is a folder. Give a file name.")
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise PermissionError(f"Cannot save to '{path}': it is read-only, or not a regular file.")
    groups = {name: _with_plain_attributes(group) for name, group in fit.clustering.groups.items()}
    groups[_OWN_GROUP] = _own_group(fit)
    tree = xr.DataTree.from_dict(groups)
    tree.attrs = {"parsimix_format": FORMAT, "parsimix_version": version("parsimix")}
    encoding = {f"/{name}": _encoding(group) for name, group in groups.items()}
    # HDF5 can crash the process when a write fails, so it writes to memory.
    content = io.BytesIO()
    tree.to_netcdf(content, engine="h5netcdf", encoding=encoding)
    _replace(target, content.getbuffer())


def _replace(target: Path, content: memoryview) -> None:
    """The draft is in a private folder, so nobody whom `target` shuts out can read it."""
    with TemporaryDirectory(dir=target.parent, prefix=".parsimix-") as folder:
        draft = Path(folder) / "fit.nc"
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            with suppress(PermissionError, AttributeError):  # not ours to give, or Windows
                os.chown(draft, -1, target.stat().st_gid)
                os.chown(draft, target.stat().st_uid, -1)
            shutil.copymode(target, draft)
        draft.replace(target)


def read(path: str | os.PathLike) -> Result:
    """Read what `write` wrote, in any format up to `FORMAT`."""
    source = _as_path(path)
    foreign = f"'{path}' is not a parsimix fit"
    with source.open("rb") as file:
        signature = file.read(len(_HDF5_SIGNATURE))
    if signature != _HDF5_SIGNATURE:
        cause = "it is not a netCDF-4 file" if signature else "it is empty"
        raise ValueError(f"{foreign}: {cause}. load reads files written by Fit.save.")
    try:
        with xr.open_datatree(source, engine="h5netcdf", phony_dims="sort") as tree:
            found, writer = tree.attrs.get("parsimix_format"), tree.attrs.get("parsimix_version")
            if found is not None and found <= FORMAT:
                groups = {name: node.to_dataset().load() for name, node in tree.items()}
                return _restore(groups, found)
    except (OSError, RuntimeError, LookupError, ValueError, TypeError, AttributeError) as error:
        raise ValueError(
            f"'{path}' is damaged or incomplete ({type(error).__name__}: {error}). "
            "Copy it again, or fit and save again."
        ) from error
    if found is None:
        raise ValueError(
            f"{foreign}: Fit.save did not write it. If it holds a trace, open it with ArviZ and "
            "pass it to Fit(model, idata)."
        )
    raise ValueError(
        f"'{path}' is in format {found}, from the newer parsimix {writer}, and this version reads "
        f"formats up to {FORMAT}. Upgrade parsimix."
    )


def _as_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a file name, not {type(path).__name__}.")
    return Path(path).expanduser()


def _with_plain_attributes(group: xr.Dataset) -> xr.Dataset:
    """Write as text the attributes that netCDF cannot hold, such as None and dictionaries."""
    plain = group.drop_encoding()
    plain.attrs = {
        name: value if isinstance(value, Real) and not isinstance(value, bool) else str(value)
        for name, value in group.attrs.items()
    }
    return plain


def _encoding(group: xr.Dataset) -> dict[Any, dict[str, Any]]:
    """Give numbers a checksum, and compress integers: labels shrink, and floats hardly do."""
    return {
        name: {"fletcher32": True}
        | ({"zlib": True, "complevel": 1} if variable.dtype.kind != "f" else {})
        | ({"chunksizes": _chunk(variable)} if variable.dims[:2] == ("chain", "draw") else {})
        for name, variable in group.variables.items()
        if variable.dtype.kind in "biuf" and variable.ndim and variable.size
    }


def _chunk(variable: xr.Variable) -> tuple[int, ...]:
    """One draw, or a chain of small ones. HDF5's own choice pads arrays by up to a half."""
    _, draws, *rest = variable.shape
    return (1, 1 if variable[0, 0].nbytes > _SMALL_DRAW else draws, *rest)


def _own_group(fit: Result) -> xr.Dataset:
    table = fit.clustering.mixture.table
    described = {field.name: getattr(table, field.name) for field in fields(table)}
    del described["values"], described["input_values"]
    arrays = {name: described.pop(name) for name in _TABLE_ARRAYS}
    described["discrete"] = [vars(c) | {"levels": encode_label(c.levels)} for c in table.discrete]
    described["transforms"] = {name: to_plain(each) for name, each in table.transforms.items()}
    described["index"] = encode_index(table.index)
    described["roundings"] = [vars(rounding) for rounding in table.roundings]
    header = {
        "table": described,
        "mixture": fit.clustering.mixture.settings(),
        "run": fit.run,
        "interrupted": fit.interrupted,
        "comparison": None if fit.comparison is None else encode_frame(fit.comparison),
        "groups": {name: list(group.variables) for name, group in fit.clustering.groups.items()},
    }
    text = json.dumps(header, default=lambda array: array.tolist())
    prior = fit.clustering.prior_k
    optional = {n: (_TABLE_ARRAYS[n], array) for n, array in arrays.items() if array is not None}
    if table.is_weighted:  # the copies of a row may differ
        optional["modelled_labels"] = (("modelled_row",), fit.clustering.labels)
    return xr.Dataset(
        {
            "header": ("byte", np.frombuffer(text.encode(), np.uint8)),
            "data": (("row", "input_column"), table.input_values),
            "labels": ("row", fit.clustering.input_labels),
            **optional,
            "prior_k": ("k", prior.to_numpy()),
        },
        {"k": prior.index.to_numpy()},
    )


def _restore(groups: dict[str, xr.Dataset], file_format: int) -> Result:
    own = groups.pop(_OWN_GROUP)
    header = json.loads(own["header"].values.tobytes())
    for name, variables in header["groups"].items():
        if lost := set(variables) - set(groups[name].variables):
            raise KeyError(f"{name} lacks {sorted(lost)}")
    for group in groups.values():
        if "sample_dims" in group.attrs:  # a list that ArviZ reads, which was written as text
            group.attrs["sample_dims"] = ast.literal_eval(group.attrs["sample_dims"])
    if file_format == 1:
        header, groups = from_format_1(header, groups, own["data"].values)
    if file_format <= 2:
        header = from_format_2(header, own.sizes["row"])
    if file_format <= 3:
        header, own = from_format_3(header, own)
    arrays = {name: own[name].values for name in _TABLE_ARRAYS if name in own}
    table = _table(header["table"] | arrays, own["data"].values)
    labels = (
        own["modelled_labels"] if "modelled_labels" in own else table.modelled(own["labels"].values)
    )
    mixture = Mixture.from_settings(table, header["mixture"])
    comparison = None if header["comparison"] is None else decode_frame(header["comparison"])
    # Labels are stored, so that clusters keep their numbers if a later release searches otherwise.
    clustering = Clustering(mixture, groups, np.array(labels, np.int64))
    clustering.prior_k = pd.Series(own["prior_k"].values, own["k"].values)
    return Result(clustering, header["run"], comparison, header["interrupted"])


def _table(described: dict[str, Any], data: np.ndarray) -> Table:
    restored = {
        "values": data,
        "input_values": data,
        "index": decode_index(described["index"]),
        "discrete": tuple(
            DiscreteColumn(**each | {"levels": decode_label(each["levels"])})
            for each in described["discrete"]
        ),
        "limits": {name: tuple(pair) for name, pair in described["limits"].items()},
        "transforms": {name: from_plain(each) for name, each in described["transforms"].items()},
        "roundings": tuple(
            Rounding(**entry | {"exceptions": np.reshape(entry["exceptions"], (-1, 4))})
            for entry in described["roundings"]
        ),
        **{name: tuple(described[name]) for name in ("columns", "input_columns", "notes")},
        **{name: np.array(described[name]) for name in ("center", "scale", "resolution")},
    }
    table = Table(**described | restored)
    whole = table.columns == table.input_columns and table.source_row is None
    return replace(table, values=table.as_modelled(data if whole else table.distinct))
