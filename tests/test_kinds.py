"""Reading the frames that people have."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from parsimix.selection.factors import are_related
from parsimix.tables.knowledge import Knowledge
from parsimix.tables.new_rows import read_new
from parsimix.tables.preparation import read_table

N = 120
RNG = np.random.default_rng(0)
BASE = pd.DataFrame({"x": RNG.normal(size=N), "colour": RNG.choice(["red", "blue", "green"], N)})
pytestmark = pytest.mark.filterwarnings("ignore:Columns set aside")


def read(data, **knowledge):
    return read_table(data, knowledge=Knowledge(**knowledge), are_related=are_related)


def cycle(*values):
    return [values[i] for i in RNG.integers(len(values), size=N)]


@pytest.mark.parametrize(
    "column, kind, levels",
    [
        (cycle(True, False), "binary", (False, True)),
        (cycle(True, False, None), "binary", (False, True)),
        (cycle("yes", "No", " YES ", "no", ""), "binary", ("no", "yes")),
        (cycle(0.0, 1.0, np.nan), "binary", (0, 1)),
        (cycle("AA", "Aa", "aa"), "categorical", ("AA", "Aa", "aa")),
        (cycle("20-29", "30-39", "40+"), "categorical", ("20-29", "30-39", "40+")),
        (cycle("May", "June", "July"), "categorical", ("July", "June", "May")),
        (pd.Categorical(cycle(3, 10, 2)), "categorical", (2, 3, 10)),
        (pd.Categorical(cycle("lo", "mid", "hi"), ["lo", "mid", "hi"], True), "ordinal",
         ("lo", "mid", "hi")),
        (cycle(1, 2, 3, 4, 5), "ordinal", (1, 2, 3, 4, 5)),
        ([*RNG.poisson(2, N - 1), 15], "count", ()),
        (RNG.poisson(40, N), "continuous", None),
        (cycle("1.5", "2.5", "4.25", " "), "continuous", None),
    ],
)  # fmt: skip
def test_a_kind_comes_from_the_type_or_the_values(column, kind, levels):
    table = read(BASE.assign(c=column))
    assert table.kinds == {"x": "continuous", "colour": "categorical", "c": kind}
    assert levels is None or table.discrete[1].levels == levels


def test_a_named_family_keeps_numbers_continuous():
    assert read_table(BASE.assign(c=cycle(0, 1))).kinds["c"] == "continuous"


def test_ratings_that_share_a_factor_stay_continuous():
    ratings = np.rint(3 + RNG.normal(size=(400, 1)) + 0.7 * RNG.normal(size=(400, 6))).clip(1, 5)
    assert set(read(ratings).kinds.values()) == {"continuous"}
    assert set(read(RNG.permuted(ratings, axis=0)).kinds.values()) == {"ordinal"}


@pytest.mark.parametrize(
    "column, reason",
    [
        ([f"Person {i}" for i in range(N)], "names"),
        ([f"2021_{i:03}" for i in range(N)], "names"),
        ([f"A/{i}" if i % 4 == 0 else str(9000 + i) for i in range(N)], "names"),
        (pd.date_range("2020", periods=N), "dates"),
        (pd.to_timedelta(np.arange(N), "s"), "dates"),
        (cycle("2020-01-05", "2020-02-17"), "dates"),
        (cycle("17.02.2020", "03.11.2021"), "dates"),
        (cycle("1/15/20", "12/3/21"), "dates"),
        (cycle("09:30", "17:45"), "dates"),
        ([[i] for i in range(N)], "not plain"),
        (["same"] * N, "constant"),
        (BASE["colour"].str.upper(), "the same as 'colour'"),
    ],
)
def test_columns_are_set_aside_and_named(column, reason):
    with pytest.warns(UserWarning, match=f"'c' .{reason}"):
        assert list(read(BASE.assign(c=column)).kinds) == ["x", "colour"]


@pytest.mark.parametrize(
    "column, culprit",
    [
        (["n/a", *map(str, RNG.normal(size=N - 1))], "n/a"),
        (cycle("1", "2", "3", "?"), r"\?"),
        ([f"{value:.2f}".replace(".", ",") for value in RNG.normal(size=N)], r"\d,\d"),
        (cycle("1,5", "2,5"), r"\d,5"),
        (cycle("<0.05", "0.3", "0.7"), "<0.05"),
        (cycle("10%", "25%"), "%"),
    ],
)
def test_spoilt_numbers_are_an_error(column, culprit):
    with pytest.raises(TypeError, match=f"should hold numbers.*'c' .such as '.*{culprit}"):
        read(BASE.assign(c=column))
    assert "c" in read(BASE.assign(c=column), kinds={"c": "categorical"}).kinds


def test_kinds_can_be_set():
    frame = BASE.assign(code=cycle(1, 2, 3), size=cycle("S", "M", "L"), flag=cycle(True, False))
    kinds = {"code": "categorical", "size": ["S", "M", "L"], "flag": "continuous", "x": "ignore"}
    table = read(frame, kinds=kinds)
    assert [*table.kinds.values()] == ["categorical", "categorical", "ordinal", "continuous"]
    assert table.discrete[2].levels == ("S", "M", "L") and table.set_aside == {"x": "as asked"}


@pytest.mark.parametrize(
    "knowledge, message",
    [
        ({"kinds": {"y": "count"}}, "kinds names unknown columns: 'y'"),
        ({"kinds": {"x": "nominal"}}, "kinds must map.*'nominal'"),
        ({"kinds": {"x": "count"}}, "'x' is a count, but holds"),
        ({"kinds": {"colour": "binary"}}, "is to be binary"),
        ({"kinds": {"colour": "continuous"}}, "should hold numbers"),
        ({"kinds": {"colour": ["red", "blue"]}}, "'green', which kinds leaves out"),
        ({"weights": np.ones(3)}, "weights has 3 entries"),
        ({"weights": -np.ones(N)}, "not negative"),
        ({"weights": np.zeros(N)}, "above zero for two rows"),
        ({"weights": np.full(N, np.nan)}, "no value for row 0"),
        ({"weights": np.full(N, 1e6)}, "above the limit"),
        ({"weights": "colour"}, "weights must be numbers"),
        ({"known": 3}, "an entry for each row"),
        ({"errors": {"x": np.full(N, np.nan)}}, "which was measured"),
        ({"errors": np.ones((N, 3))}, "errors has 3 columns"),
        ({"censored": {"x": 0.0}}, "for 'x' it has 0.0"),
        ({"censored": {"x": (1, 0)}}, "must be below its upper"),
    ],
)
def test_bad_arguments_name_the_cause(knowledge, message):
    with pytest.raises((TypeError, ValueError), match=message):
        read(BASE, **knowledge)


def test_pandas_polars_and_arrow_give_one_table():
    frame = BASE.assign(
        name=[f"p{i}" for i in range(N)],
        day=cycle("2020-01-05", "2021-03-04"),
        smokes=cycle(True, False, None),
        rating=cycle(1, 2, 3, 4, None),
        town=cycle("Ely", "Hull", "Rye", None),
    )
    text = frame.to_csv(index=False).encode()
    polars = pl.read_csv(text, try_parse_dates=True)
    others = [
        polars,
        polars.lazy(),
        polars.to_arrow(),
        polars.cast({"town": pl.Categorical}),
        pa.Table.from_pandas(frame),
        pd.read_csv(io.BytesIO(text), dtype_backend="pyarrow", float_precision="round_trip"),
        frame.astype({"town": "category"}),
    ]
    expected = read(frame)
    for table in map(read, others):
        assert table.discrete == expected.discrete and table.set_aside == expected.set_aside
        assert_array_equal(table.cells, expected.cells)


def test_an_enum_keeps_its_order():
    sizes = pl.Series("size", cycle("S", "M", "L"), pl.Enum(["S", "M", "L"]))
    frame = pl.from_pandas(BASE).with_columns(sizes)
    for data in (frame, frame.to_arrow()):
        assert read(data).discrete[1].levels == ("S", "M", "L")


def test_marks_of_a_limit_are_read():
    lead = RNG.lognormal(-2, 1, N).clip(0.05)
    marked = BASE.assign(lead=[str(value) if value > 0.05 else "<0.05" for value in lead.tolist()])
    tables = [
        read(each, censored={"lead": (0.05, None)}) for each in (marked, BASE.assign(lead=lead))
    ]
    assert_array_equal(*(table.bounds() for table in tables))
    with pytest.raises(ValueError, match="censored at 0.1, but holds '<0.05'"):
        read(marked, censored={"lead": (0.1, None)})


def test_a_series_of_weights_is_matched_by_index():
    weights = pd.Series(RNG.integers(1, 4, N))
    tables = [read(BASE, weights=each) for each in (weights, weights[::-1], weights.tolist())]
    for table in [*tables, read(BASE.assign(w=weights), weights="w")]:
        assert_array_equal(table.source_row, np.arange(N).repeat(weights))


class TestIndicators:
    frame = BASE.assign(home_town=cycle("New_York", "Oslo", "Rome", "Lima"), sex=cycle("f", "m"))

    @pytest.mark.parametrize("dtype", [bool, int, float])
    def test_they_give_the_table_of_their_categories(self, dtype):
        table, clean = read(pd.get_dummies(self.frame, dtype=dtype)), read(self.frame)
        assert table.discrete == clean.discrete
        assert_array_equal(table.cells, clean.cells)

    def test_a_dropped_level_is_one_more(self):
        table = read(pd.get_dummies(self.frame, drop_first=True))
        assert table.names == ("x", "colour", "home_town", "sex_m")
        assert table.discrete[0].levels == ("green", "none of these", "red")

    def test_a_row_of_missing_cells_is_missing(self):
        spelt = pd.get_dummies(self.frame, dtype=float).to_numpy().copy()
        spelt[3, 1:4] = np.nan
        table = read(spelt)
        assert table.names[1:3] == ("x1 to x3", "x4 to x7")
        assert np.argwhere(np.isnan(table.cells)).tolist() == [[3, 1]]

    def test_answers_that_are_rare_or_have_a_kind_stay_apart(self):
        rare = BASE.assign(**{f"sign_{j}": np.arange(N) // 3 == j for j in range(4)})
        assert not read(rare).indicators
        assert not read(pd.get_dummies(BASE), kinds={"colour_green": "binary"}).indicators

    def test_new_rows_may_have_either_form(self):
        spelt = pd.get_dummies(BASE)
        table = read(spelt)
        for new in (spelt, spelt.iloc[:, ::-1], spelt.to_numpy(float), BASE):
            assert_array_equal(read_new(table, new).codes, table.codes)
        with pytest.raises(ValueError, match="missing columns 'colour_red'"):
            read_new(table, spelt.drop(columns="colour_red"))
        with pytest.raises(ValueError, match="spell one category"):
            read_new(table, spelt.assign(colour_red=True))
