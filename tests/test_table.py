import datetime as dt
import io
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from parsimix import datasets
from parsimix.tables.identifiers import is_identifier
from parsimix.tables.new_rows import read_new
from parsimix.tables.preparation import read_table

quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def with_holes(values, share):
    return np.where(np.random.default_rng(1).random(values.shape) < share, np.nan, values)


def read_setting_aside(data):
    with pytest.warns(UserWarning, match="set aside") as caught:
        table = read_table(data)
    assert len(caught) == 1
    assert all(f"'{name}'" in table.notes[0] for name in table.set_aside)
    return table


B = np.repeat([[0, 0], [6, 0], [0, 6.0]], 100, axis=0) + normal(300, 2)
FRAME = pd.DataFrame(B, columns=["a", "b"])
IRIS = datasets.iris().to_numpy()
RATINGS = np.clip(np.round(4 + 1.3 * normal(300, 4)), 1, 5)


class ForeignFrame:
    """Offers only column names and the array protocol."""

    columns = ["a", "b"]

    def __array__(self, dtype=None, copy=None):
        return B


class TestReading:
    @pytest.mark.parametrize(
        "data",
        [
            FRAME,
            FRAME.astype("Float64"),
            FRAME.astype(object),
            FRAME.map(repr),
            FRAME.map(Decimal),
            FRAME.astype(pd.SparseDtype(float)),
            FRAME.set_axis(["same"] * 300),
            FRAME.to_dict("list"),
            FRAME.to_dict("records"),
            FRAME.to_records(index=False),
            xr.DataArray(FRAME),
            ForeignFrame(),
            pl.from_pandas(FRAME),
            pl.from_pandas(FRAME.map(repr)),
            pa.table(FRAME),
            pa.record_batch(FRAME),
            FRAME.astype("double[pyarrow]"),
        ],
    )
    def test_named_forms_equal_the_clean_frame(self, data):
        table = read_table(data)
        assert_array_equal(table.values, B)
        assert (table.columns, table.named, table.notes) == (("a", "b"), True, ())

    @pytest.mark.parametrize(
        "data",
        [B, B.tolist(), np.asfortranarray(B), B.astype(">f8"), B.astype(str), pd.DataFrame(B)],
    )
    def test_unnamed_forms_give_an_own_copy(self, data):
        table = read_table(data)
        assert_array_equal(table.values, B)
        assert (table.columns, table.named) == (("x0", "x1"), False)
        assert table.values.flags.c_contiguous
        assert not np.shares_memory(table.values, B)

    @pytest.mark.parametrize(
        "data",
        [
            [1, None, 4],
            pd.Series([1, None, 4], dtype="Int64"),
            pd.Series([1, pd.NA, 4], dtype=object),
            pd.Series(["1", " ", " 4.0"]),
            np.ma.masked_equal([1, -9, 4], -9),
            np.ma.masked_invalid([1, np.inf, 4]),
        ],
    )
    def test_a_vector_is_one_column_with_missing_cells_in_place(self, data):
        assert_array_equal(read_table(data).values, [[1], [np.nan], [4]])

    def test_booleans_are_zero_and_one(self):
        data = pd.DataFrame({"a": [True, False, True], "b": pd.array([False, None, True])})
        assert_array_equal(read_table(data).codes, [[1, 0], [0, np.nan], [1, 1]])

    def test_names_and_index_are_kept_and_the_input_is_untouched(self):
        data = pd.DataFrame(normal(5, 4), list("vwxyz"), ["<b>$/é", " a ", 2020, ("p", 1)])
        data = data.astype(object)
        table = read_table(data)
        assert table.columns == ("<b>$/é", " a ", "2020", "('p', 1)")
        assert list(table.index) == list("vwxyz")
        assert (data.dtypes == np.dtype(object)).all()

    @pytest.mark.parametrize(
        ("data", "error", "message"),
        [
            ([], ValueError, "no rows"),
            (FRAME[:0], ValueError, "no rows"),
            (FRAME[[]], ValueError, "no columns"),
            (B[:1], ValueError, "only one row"),
            (np.ones((4, 3, 2)), ValueError, "3 dimensions"),
            ([[1, 2], [3]], ValueError, "differ in length"),
            ({"a": [1, 2], "b": [3]}, ValueError, "one length"),
            (FRAME.replace(B[7, 1], -np.inf), ValueError, "'b' holds -inf in row 7"),
            (B * 1e200, ValueError, "'x0'.*too large"),
            (B * 1e-200, ValueError, "'x0'.*too little"),
            (B + 1j, ValueError, "Complex"),
            (FRAME.set_axis([1, "1"], axis=1), ValueError, "repeated: '1'"),
            (np.ones((5, 2)), ValueError, "No column is left.*constant"),
            (sparse.csr_array(B), TypeError, "toarray"),
            ("data.csv", TypeError, "read_csv"),
            (None, TypeError, "NoneType"),
            (np.array([b"1_0", b"2_0", b"3_0"]), ValueError, "No column is left.*identifiers"),
            (FRAME.assign(c="1,5"), TypeError, "'c'.*'1,5'"),
        ],
    )
    def test_errors_name_the_cause(self, data, error, message):
        with pytest.raises(error, match=message):
            read_table(data)

    @pytest.mark.parametrize(
        "column",
        [
            pd.date_range("2024", periods=300),
            pd.date_range("2024", periods=300, tz="UTC"),
            pd.date_range("2024", periods=300).date,
            [dt.time(hour % 24) for hour in range(300)],
            pd.to_timedelta(np.arange(300) ** 2, "s"),
            pd.Categorical(["1", "2"] * 150),
            ["yes", "no"] * 150,
        ],
    )
    def test_polars_and_arrow_are_read_as_pandas_is(self, column):
        frame = FRAME.assign(c=column)
        expected, arrow = read_table(frame), pa.table(frame)
        assert expected.kinds.get("c") == "binary" or expected.set_aside == {"c": "dates or times"}
        for table in (pl.from_pandas(frame), arrow, arrow.to_pandas(types_mapper=pd.ArrowDtype)):
            found = read_table(table)
            assert (found.discrete, found.set_aside) == (expected.discrete, expected.set_aside)
            np.testing.assert_array_equal(read_new(read_table(FRAME), table).values, B)

    def test_nulls_of_polars_and_arrow_are_missing(self):
        columns = {"i": [1, None, 4], "b": [True, None, False], "d": [Decimal(2), Decimal(1), None]}
        for table in (pl.DataFrame(columns), pl.LazyFrame(columns), pa.table(columns)):
            assert_array_equal(read_table(table).values, read_table(columns).values)


class TestIdentifiers:
    SAVED = pd.read_csv(io.StringIO(datasets.faithful().to_csv() + ",,\n"))
    GAPPED = np.random.default_rng(0).integers(1, 900, 300).cumsum()

    @pytest.mark.parametrize("name", ["Unnamed: 0", "n"])
    @pytest.mark.parametrize(
        "change",
        [
            lambda frame: frame,
            lambda frame: frame[::-1],
            lambda frame: frame.sort_values("waiting"),
            lambda frame: frame[frame.waiting > 70],
            lambda frame: frame[frame.eruptions < 3].sort_values("waiting"),
        ],
    )
    def test_a_row_number_is_found_after_sorting_and_filtering(self, change, name):
        table = read_setting_aside(change(self.SAVED.rename(columns={"Unnamed: 0": name})))
        assert list(table.set_aside) == [name]

    @pytest.mark.parametrize("name", ["customer_id", "customerId", "ID", "id_card", "index"])
    def test_a_name_tells_however_sparse_and_shuffled(self, name):
        frame = FRAME.assign(**{name: self.GAPPED}).sample(40, random_state=0)
        assert list(read_setting_aside(frame).set_aside) == [name]

    def test_a_sorted_and_gapped_number_needs_no_name(self):
        assert list(read_setting_aside(np.c_[B, self.GAPPED]).set_aside) == ["x2"]

    @pytest.mark.parametrize("rows", [12, 40, 300])
    @pytest.mark.parametrize("sd", [3, 100, 1e6])
    def test_measurements_in_whole_numbers_are_kept_even_when_sorted(self, rows, sd):
        lost = 0
        for seed in range(20):
            whole = (
                sd * (normal(rows, seed=seed) + 5 * (np.arange(rows) % 2) * (seed % 2))
            ).round()
            lost += is_identifier("acid", whole) + is_identifier("paid", np.sort(whole))
        assert lost <= (rows < 20)

    def test_a_column_named_in_resolution_is_a_measurement(self):
        assert read_table(FRAME.assign(id=np.arange(300)), {"id": 1}).columns == ("a", "b", "id")


class TestScaling:
    @pytest.mark.parametrize(
        "data",
        [
            B,
            B[:2],
            B * [1e-8, 1e8],
            B + 1e9,
            (B + 1e4).astype("f4"),
            np.r_[B, B[:60] + 1e4],
            np.r_[B, B[:5] + 40],
            np.r_[np.zeros((2000, 2)), np.abs(B[:30])],
            np.r_[np.zeros(299), 1.0][:, None],
        ],
    )
    def test_clean_data_is_standardised_as_usual(self, data):
        table, data = read_table(data), data.astype(float)
        assert_allclose(table.center, data.mean(axis=0), rtol=1e-9)
        assert_allclose(table.scale, data.std(axis=0, ddof=1), rtol=1e-6)

    @pytest.mark.parametrize("far", [[[1e6, 1e6]], [[-1e30, 1e9]], 1e6 + normal(15, 2)])
    def test_gross_outliers_keep_their_rows_but_not_their_influence(self, far):
        table = read_table(np.r_[B, far])
        assert table.values.shape == (300 + len(far), 2)
        assert_allclose(table.scale, B.std(axis=0, ddof=1))
        assert f"{len(far)} in 'x0'" in table.notes[0]


class TestSettingAside:
    @pytest.mark.parametrize(
        ("column", "reason"),
        [
            (7.0, "constant"),
            (np.resize([0.3, 0.1 + 0.2], 300), "constant"),
            (np.nan, "empty"),
            (None, "empty"),
            (B[:, 1], "collinear with 'b'"),
            (1e9 - 100 * B[:, 0], "collinear with 'a'"),
            (B.sum(axis=1), "collinear with 'a', 'b'"),
            (np.arange(1, 301), "a likely row number or identifier"),
        ],
    )
    def test_useless_columns_are_named(self, column, reason):
        table = read_setting_aside(FRAME.assign(c=column))
        assert table.set_aside == {"c": reason}
        assert_array_equal(table.values, B)
        assert table.frame.shape == (300, 3)

    @pytest.mark.parametrize(
        "spoil",
        [
            lambda x: x * [1e-8, 1e8, 1],
            lambda x: x + 1e9,
            lambda x: np.char.mod("%.7g", x),
            lambda x: x + np.outer(np.arange(300) % 2, [1e8, 1e8, 2e8]),
            lambda x: x.astype("f4"),
            lambda x: (x + 1e4).astype("f4"),
            lambda x: with_holes(x, 0.25),
            lambda x: np.r_[x, [[1e6, 1e6, 1e6]]],
        ],
    )
    def test_a_sum_is_found_in_spoiled_data(self, spoil):
        assert read_setting_aside(spoil(np.c_[B, B.sum(axis=1)])).columns == ("x0", "x1")

    def test_a_sum_is_found_when_no_row_is_complete(self):
        data = normal(400, 60)
        data[:, 50] = data[:, 3] - 2 * data[:, 20]
        table = read_setting_aside(with_holes(data, 0.15))
        assert table.set_aside == {"x50": "collinear with 'x3', 'x20'"}

    def test_the_fuller_of_two_equal_columns_is_kept(self):
        assert read_setting_aside(np.c_[with_holes(B[:, 0], 0.7), B]).columns == ("x1", "x2")

    @pytest.mark.parametrize(
        "data",
        [
            normal(20, 50) + np.repeat([0, 3], 10)[:, None],
            normal(300, 256) + np.repeat([0, 2, 4], 100)[:, None],
            with_holes(normal(200, 30), 0.3),
            np.c_[B, B.sum(axis=1) + 1e-3 * normal(300, seed=1)],
            np.r_[normal(300, 3), [[1e12, 1e12, 1e12]]],
            np.r_[normal(100, 2), 1e8 + normal(100, 2, seed=1)],
            np.c_[normal(9000), np.arange(9000) == 5],
            np.c_[normal(9000), normal(9000) + (np.arange(9000) == 5)],
            np.c_[normal(5), np.arange(5)],
            np.arange(100.0),
        ],
    )
    def test_informative_columns_are_kept(self, data):
        assert read_table(data).set_aside == {}


class TestRounding:
    @pytest.mark.parametrize(
        ("data", "step"),
        [
            (IRIS, 0.1),
            (IRIS * 2.54, 0.254),
            (IRIS + 1e9, 0.1),
            (IRIS.astype("f4"), 0.1),
            ((IRIS + 1e3).astype("f4"), 0.1),
            (IRIS + np.round(normal(150, 4), 1) - np.round(normal(150, 4), 1) * 2, 0.1),
            ((IRIS - IRIS.mean(axis=0)) / IRIS.std(axis=0), 0.1 / IRIS.std(axis=0)),
            (np.round(2 * normal(300, 2)), 1),
            (np.round(normal(300) + np.repeat([0, 5000], 150)), 1),
            (np.r_[np.round(2 * normal(300)), np.full(30, 0.137)], 1),
            (np.round(normal(100_000), 2), 0.01),
            (datasets.faithful(), [1 / 60, 1]),
        ],
    )
    def test_steps_are_detected(self, data, step):
        assert_allclose(read_table(data).resolution, step, rtol=0.025)

    @pytest.mark.parametrize(
        "data",
        [
            B,
            [1, 2, 4],
            (B + 1e4).astype("f4"),
            normal(200_000).astype("f4"),
            np.round(normal(50_000), 3),
            np.r_[B[:20], B[:1]],
        ],
    )
    def test_data_without_real_ties_is_exact(self, data):
        assert read_table(data).bounds() is None

    def test_cells_are_a_step_wide(self):
        assert_allclose(read_table(IRIS).bounds(), [IRIS - 0.05, IRIS + 0.05], rtol=1e-9)

    def test_well_filled_cells_of_an_uneven_lattice_leave_no_gaps(self):
        counts = np.random.default_rng(0).poisson(6, 5000)
        lower, upper = read_table(np.log1p(counts)).bounds()
        for count in range(12):
            assert upper[counts == count].min() >= lower[counts == count + 1].max() - 1e-12

    @pytest.mark.parametrize("resolution", ["auto", 1])
    @pytest.mark.parametrize("data", [RATINGS, 1 * (RATINGS > 3)])
    def test_the_ends_of_a_rating_scale_are_open(self, data, resolution):
        table = read_table(data, resolution)
        lower, upper = table.bounds()
        assert_array_equal(lower, np.where(data == data.min(), -np.inf, data - 0.5))
        assert_array_equal(upper, np.where(data == data.max(), np.inf, data + 0.5))
        assert table.notes == ()

    def test_a_stray_code_does_not_close_a_rating_scale(self):
        _, upper = read_table(np.r_[RATINGS[:, 0], 5, 999]).bounds()
        assert_array_equal(upper[-2:, 0], [np.inf, 999.5])

    @pytest.mark.parametrize("data", [np.r_[B, B[[5] * 100]], np.maximum(B, [0, -np.inf])])
    def test_only_heaped_cells_of_a_continuous_column_are_intervals(self, data):
        table = read_table(data)
        lower, upper = table.bounds()
        heaped = (data[:, None] == data).sum(axis=1) > 1
        assert_array_equal(upper > lower, heaped)
        assert np.all((lower <= data) & (data <= upper))
        censored = heaped & (data == data.min(axis=0))
        assert_array_equal(np.isinf(upper - lower), censored)
        widest = np.broadcast_to([2 * np.unique(column).std() for column in data.T], data.shape)
        assert np.all((upper - lower)[~censored] <= widest[~censored] + 1e-12)
        assert_array_equal(table.resolution, 0)

    @pytest.mark.parametrize(
        ("data", "note"),
        [
            (np.r_[B, B[[5] * 100]], "row 5 appears 101 times"),
            (np.r_[IRIS, IRIS[[5] * 100]], "row 5 appears 101 times"),
            (np.r_[B, B], "300 of the rows"),
            (np.r_[np.zeros(900), B[:100, 0]], "900 at 0 in 'x0'"),
            (np.maximum(B, [0, -np.inf]), "at 0 in 'x0' (a floor)"),
        ],
    )
    def test_copies_and_heaps_are_reported(self, data, note):
        assert note in read_table(data).notes[0]

    @pytest.mark.parametrize(
        "data", [IRIS, datasets.faithful(), np.round(B), normal(300) > 1.5, np.round(B / 6)]
    )
    def test_repeats_that_rounding_explains_are_not_reported(self, data):
        assert read_table(data).notes == ()

    def test_only_a_heap_that_adjoins_the_other_values_is_censored(self):
        for pile, lowest in [(-0.5, -np.inf), (-99, pytest.approx(-99, abs=1))]:
            lower, upper = read_table(np.where(normal(300) < -0.5, pile, normal(300))).bounds()
            assert lower.min() == lowest and upper.min() < -0.45

    def test_missing_cells_are_unbounded(self):
        data = np.r_[with_holes(B, 0.1), [[np.nan, np.nan]]]
        table = read_table(data)
        assert_array_equal(
            table.bounds(), [np.nan_to_num(data, nan=end) for end in (-np.inf, np.inf)]
        )
        assert f"{np.isnan(data).sum()} of 602" in table.notes[0]

    @pytest.mark.parametrize("data", [RATINGS, np.r_[B, B[[5] * 100]]])
    def test_resolution_zero_makes_everything_exact(self, data):
        assert read_table(data, 0).bounds() is None

    @pytest.mark.parametrize(
        ("resolution", "steps"),
        [
            (np.float32(0.5), [0.5, 0.5]),
            (np.array([2, 0]), [2, 0]),
            (("auto", 3), [1, 3]),
            ({"b": 0}, [1, 0]),
            (pd.Series({"b": 4, "a": 2}), [2, 4]),
        ],
    )
    def test_a_requested_resolution_is_used_and_can_be_stored(self, resolution, steps):
        table = read_table(FRAME.round(), resolution)
        again = read_table(table.frame, json.loads(json.dumps(table.requested_resolution)))
        assert_array_equal(table.resolution, steps)
        assert_array_equal(again.bounds(), table.bounds())

    @pytest.mark.parametrize("resolution", [-1, np.nan, np.inf, "no", None, True, [1], {"z": 1}])
    def test_a_bad_resolution_is_named(self, resolution):
        with pytest.raises((TypeError, ValueError), match="resolution"):
            read_table(FRAME, resolution)


class TestNewRows:
    @pytest.fixture
    def table(self):
        return read_setting_aside(FRAME.assign(c=1.0)[["a", "c", "b"]])

    def test_names_are_matched_and_other_columns_ignored(self, table):
        assert_array_equal(read_new(table, FRAME[["b", "a"]].assign(text="t")).values, B)
        assert_array_equal(read_new(table, FRAME.iloc[3][::-1]).values, B[[3]])
        assert_array_equal(read_new(table, {"b": [2], "a": [np.nan]}).values, [[np.nan, 2]])

    def test_numbers_as_names_are_matched_too(self):
        data = pd.DataFrame(B)
        assert_array_equal(read_new(read_table(data[[1, 0]]), data).values, B[:, ::-1])

    def test_unnamed_rows_are_matched_by_input_position(self, table):
        assert_array_equal(read_new(table, [[1, 2, 3], [4, 5, 6]]).values, [[1, 3], [4, 6]])
        assert_array_equal(read_new(table, [1, 2, 3]).values, [[1, 3]])
        assert_array_equal(read_new(read_table(B), FRAME[["b", "a"]]).values, B[:, ::-1])
        assert_array_equal(read_new(read_table(B[:, 0]), [1, 2]).values, [[1], [2]])

    @pytest.mark.parametrize(
        ("new", "message"),
        [
            (FRAME[["a"]], "missing columns 'b'"),
            (FRAME["a"], "missing columns 'b'"),
            (B, "2 columns, but the fitted data had 3"),
            ([[1, 2, np.inf]], "inf"),
        ],
    )
    def test_mismatches_are_named(self, table, new, message):
        with pytest.raises(ValueError, match=message):
            read_new(table, new)

    def test_a_subsample_keeps_scaling_and_intervals(self):
        table, rows = read_table(RATINGS), np.array([9, 2, 4])
        part = table.take(rows)
        assert_array_equal(part.scale, table.scale)
        assert_array_equal(part.bounds(), np.array(table.bounds())[:, rows])
        assert part.frame.equals(table.frame.iloc[rows])
        assert read_table(part) is part


@pytest.mark.filterwarnings("ignore:Columns set aside")
class TestProperties:
    @quick
    @given(
        arrays(
            float,
            array_shapes(min_dims=2, max_dims=2, min_side=2, max_side=30),
            elements=st.floats(-1e30, 1e30).map(lambda x: round(x, 20))
            | st.integers(-3, 3).map(float)
            | st.just(np.nan),
        )
    )
    def test_any_finite_matrix_gives_a_usable_table(self, data):
        data = np.c_[data, normal(len(data))]
        table = read_table(data)
        assert np.all(np.isfinite(table.center) & np.isfinite(table.scale) & (table.scale > 0))
        lower, upper = table.bounds() or (table.values, table.values)
        assert np.all(np.isnan(table.values) | ((lower <= table.values) & (table.values <= upper)))
        assert_array_equal(read_new(table, data).values, table.values)
        assert_array_equal(read_table(table.frame).bounds(), table.bounds())

    @quick
    @given(
        seed=st.integers(0, 1000),
        n_rows=st.integers(20, 400),
        unit=st.floats(1e-8, 1e8),
        offset=st.floats(-1e4, 1e4),
    )
    def test_units_offset_and_row_order_change_nothing(self, seed, n_rows, unit, offset):
        x = normal(n_rows, 4, seed=seed)
        data = np.c_[x[:, 0], np.round(5 * x[:, 1]), np.maximum(x[:, 2], 0), np.round(x[:, 3])]
        table, moved = read_table(data), read_table(((data + offset) * unit)[::-1])
        assert_allclose(moved.scale / unit, table.scale)
        assert_allclose(moved.resolution / unit, table.resolution)
        assert_allclose(
            np.array(moved.bounds())[:, ::-1] / unit - offset, table.bounds(), atol=1e-6
        )
