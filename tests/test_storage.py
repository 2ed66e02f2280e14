import datetime as dt
import json
import os
import subprocess
import sys
from decimal import Decimal
from uuid import UUID

import arviz as az
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from synthetic_draws import blobs, gibbs, without

import parsimix as px
from parsimix import result
from parsimix.encoding import decode_index, encode_index
from parsimix.models.compat import groups_of
from parsimix.models.mixture import specify
from parsimix.models.partitions.builtin import DirichletProcess, PitmanYor
from parsimix.result import load
from parsimix.summaries.clusters.clustering import Clustering

X, TRUTH = blobs([[0, 0], [8, 0]])
DATA = pd.DataFrame(
    {"km/h": X[:, 0], "one": 1.0, "é <b>$": X[:, 1].round()},
    pd.date_range("2024-03-30", periods=len(X), freq="h", tz="Europe/Paris", name="when"),
)
DATA.iloc[4, 0] = np.nan
RANKING = pd.DataFrame(
    {"score": [0.0, np.nan], "ok": [True, False], "note": ["a", "b"]}, ["V", "E"]
)

pytestmark = pytest.mark.filterwarnings("ignore:Columns set aside")


@pytest.fixture(scope="module")
def fit():
    mixture = specify(DATA, "VVV", PitmanYor(0.5, 0.1))
    groups = gibbs(X, TRUTH, mixture.table.columns, draws=40)
    groups["posterior"].attrs = {"none": None, "flag": True, "options": {"a": 1}, "tune": 5}
    groups = without(groups, "labels") | {
        "components": groups["posterior"][["labels"]].thin(draw=2)
    }
    return result.fit_of(Clustering(mixture, groups), comparison=RANKING)


@pytest.fixture
def path(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


def test_a_file_is_no_larger_than_its_draws(tmp_path):
    x = px.datasets.blobs(150, 21, 2, 3.0, random_seed=0).data
    fit = px.fit(x, "VVV", draws=75, tune=0, chains=3, random_seed=0, progressbar=False)
    fit.save(tmp_path / "fit.nc")
    assert (tmp_path / "fit.nc").stat().st_size < 1.05 * fit.idata["components"].nbytes + 3e5


def test_a_loaded_fit_gives_the_same_answers(fit, path):
    loaded = load(path)
    loaded.save(path)
    loaded = load(str(path))
    assert repr(loaded) == repr(fit)
    for name in ("summary", "membership", "k_table", "imputed", "completed"):
        pd.testing.assert_frame_equal(getattr(loaded, name)(), getattr(fit, name)())
    pd.testing.assert_frame_equal(loaded.comparison, RANKING)
    np.testing.assert_array_equal(loaded.score_samples(DATA), fit.score_samples(DATA))
    np.testing.assert_array_equal(loaded.mixture.table.bounds(), fit.mixture.table.bounds())
    for name, group in groups_of(fit.idata).items():
        xr.testing.assert_equal(groups_of(loaded.idata)[name], group)
    assert [file.name for file in path.parent.iterdir()] == ["fit.nc"]


def test_arviz_opens_the_file(fit, path):
    opened = az.from_netcdf(path)
    np.testing.assert_array_equal(opened["posterior"]["K"], fit.idata["posterior"]["K"])


def test_a_prior_of_the_users_own_is_described_and_keeps_its_k(fit, tmp_path):
    class Mine(DirichletProcess):
        pass

    own = result.fit_of(Clustering(specify(DATA, "VVV", Mine(2.0)), groups_of(fit.idata)))
    own.save(tmp_path / "own.nc")
    loaded = load(tmp_path / "own.nc")
    assert "Mine" in repr(loaded)
    pd.testing.assert_frame_equal(loaded.k_table(), own.k_table())


DISK_FILLS = """
import resource, sys
import parsimix as px

fit = px.load(sys.argv[1])
fit.k_prior()
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, resource.RLIM_INFINITY))
try:
    fit.save(sys.argv[1])
except OSError:
    print("raised, with", fit.n_clusters, "clusters")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no limit on a file's size")
def test_a_failed_save_leaves_the_process_the_fit_and_the_earlier_file_whole(path):
    before = path.read_bytes()
    run = subprocess.run([sys.executable, "-c", DISK_FILLS, path], capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (0, "raised, with 2 clusters\n"), run.stderr
    assert path.read_bytes() == before
    assert [file.name for file in path.parent.iterdir()] == ["fit.nc"]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such modes or files")
def test_saving_over_a_file_keeps_its_mode_and_spares_special_files(fit, path):
    for mode in (0o600, 0o664):
        path.chmod(mode)
        fit.save(path)
        assert path.stat().st_mode & 0o777 == mode
    os.mkfifo(path.with_name("pipe"))
    with pytest.raises(PermissionError, match="not a regular file"):
        fit.save(path.with_name("pipe"))


def test_bad_paths_are_named(fit, tmp_path):
    with pytest.raises(FileNotFoundError, match="folder does not exist"):
        fit.save(tmp_path / "absent" / "fit.nc")
    with pytest.raises(IsADirectoryError, match="is a folder"):
        fit.save(tmp_path)
    with pytest.raises(FileNotFoundError, match="absent.nc"):
        load(tmp_path / "absent.nc")


def test_a_cut_file_is_damaged(path):
    path.write_bytes(path.read_bytes()[:20_000])
    with pytest.raises(ValueError, match="damaged"):
        load(path)


@pytest.mark.parametrize("variable", ["unthinned/means", "components/labels", "parsimix/data"])
def test_one_changed_bit_is_damage(path, variable):
    with h5py.File(path) as file:
        offset = file[variable].id.get_chunk_info(0).byte_offset
    content = bytearray(path.read_bytes())
    content[offset + 9] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match="damaged"):
        load(path)


def test_a_file_of_format_3_opens_as_a_mixture_that_stands_alone(path, tmp_path):
    with xr.open_datatree(path, engine="h5netcdf") as tree:
        groups = {name: node.to_dataset().load().drop_encoding() for name, node in tree.items()}
    header = json.loads(groups["parsimix"]["header"].values.tobytes())
    del header["mixture"]["embedded"]
    text = np.frombuffer(json.dumps(header).encode(), np.uint8)
    groups["parsimix"] = groups["parsimix"].drop_vars("header").assign(header=("byte", text))
    older = xr.DataTree.from_dict(groups)
    older.attrs["parsimix_format"] = 3
    older.to_netcdf(tmp_path / "older.nc", engine="h5netcdf")
    loaded = load(tmp_path / "older.nc")
    assert not loaded.mixture.embedded and str(loaded) == str(load(path))


def test_a_newer_format_asks_for_an_upgrade(path):
    with h5py.File(path, "r+") as file:
        file.attrs["parsimix_format"] = 5
    with pytest.raises(ValueError, match="format 5.*Upgrade"):
        load(path)


def test_foreign_files_are_recognised(fit, tmp_path):
    DATA.to_csv(tmp_path / "data.csv")
    fit.relabelled.to_netcdf(tmp_path / "trace.nc")
    (tmp_path / "empty").touch()
    causes = {"data.csv": "not a netCDF", "trace.nc": "did not write", "empty": "is empty"}
    for name, cause in causes.items():
        with pytest.raises(ValueError, match=f"not a parsimix fit.*{cause}"):
            load(tmp_path / name)


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(3, 12, 4, name=0),
        pd.Index(["a/b", "é", "a/b", None]),
        pd.Index([0.1, np.nan, np.inf], dtype="float32"),
        pd.Index([2**63 + 1, 1], dtype="uint64"),
        pd.Index([1, None], dtype="Int64"),
        pd.Index([True, False], name=("a", 1)),
        pd.Index([1, "1", (2, "b"), None, b"\x00", Decimal("1.10"), UUID(int=5), dt.date.min]),
        pd.Index([pd.Period("2024-01", "M"), pd.Interval(0, 1), "total"]),
        pd.Index([(1, 2), (3, 4)], tupleize_cols=False),
        pd.CategoricalIndex(["b", None, "a"], ["b", "a", "c"], ordered=True),
        pd.DatetimeIndex(["2024-01-01 00:00:00.000000001", None]),
        pd.DatetimeIndex(["2024-01-01 10:00+05:30"]),
        pd.date_range("2024-10-27", periods=5, freq="h", tz="Europe/Paris"),
        pd.to_timedelta([1, 2], "D"),
        pd.period_range("2024", periods=3, freq="Q"),
        pd.cut([1, 5, 9], 2).categories,
        pd.MultiIndex.from_product(
            [["a", "b"], pd.date_range("2024", periods=2)], names=["k", None]
        ),
    ],
    ids=lambda index: str(index.dtype),
)
def test_any_index_survives(index):
    restored = decode_index(json.loads(json.dumps(encode_index(index))))
    pd.testing.assert_index_equal(restored, index, exact=True)
    assert getattr(restored, "freq", None) == getattr(index, "freq", None)
