from collections import Counter
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from polyamp.io.reading import Reading
from polyamp.preprocessing.encoding import categories
from polyamp.preprocessing.encoding.columns import ColumnEncoder
from polyamp.preprocessing.encoding.sheet import Sheet

NAN = np.nan
hypothesis_settings = settings(
    derandomize=True,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


@hypothesis_settings
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=8))
def test_floats_come_back_bit_for_bit(read_column, values):
    values = [*values, 0.5]
    for mark in ".,":
        table = read_column([repr(value).replace(".", mark) for value in values], sep=";")
        assert table.X[:, 0].tobytes() == np.array(values).tobytes()


@hypothesis_settings
@given(st.text('ab y,;\t"\n\r.1-', max_size=40))
def test_any_text_gives_a_table_or_a_value_error(read_content, text):
    try:
        table = read_content("a,y\n" + text)
    except ValueError as error:
        message = str(error)
    else:
        assert table.X.shape == (len(table.y), len(table.names))
        return
    assert "table.csv: " in message
    assert "\n" not in message
    assert message.endswith((".", ","))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "12", "1,000,000"], [1234.5, 12, 1e6]),
        (["1.234,5", "12", "1.000"], [1234.5, 12, 1000]),
        (["1\u00a0234,5", "12", "1 000"], [1234.5, 12, 1000]),
        (["1'234.5", "12", "-3"], [1234.5, 12, -3]),
        (["1,23,456.5", "12", "3"], [123456.5, 12, 3]),
        (["0,123", "1,234", "2,500"], [0.123, 1.234, 2.5]),
        (["1.234", "2.500", "3.125"], [1.234, 2.5, 3.125]),
        (["−1.5", "(2.5)", "3.5-", "+4", " 5 "], [-1.5, -2.5, -3.5, 4, 5]),
        (["$1,200.50", "-$3", "($4.00)"], [1200.5, -3, -4]),
        (["12 kg", "1.5kg", "3 kg"], [12, 1.5, 3]),
        (["USD 12", "USD 1.5", "USD -3"], [12, 1.5, -3]),
        (["12 mg/100g", "1.5 mg/100g"], [12, 1.5]),
        (["12%", "1.5%", ""], [12, 1.5, NAN]),
        (["1e3", "2.5E-2", "NA"], [1000, 0.025, NAN]),
        (["1", "", "NA", "n/a", "NaN", "null", "?", "#N/A", "4"], [1, *[NAN] * 7, 4]),
        (["TRUE", "false", "", "True", "NA"], [1, 0, NAN, 1, NAN]),
    ],
)
def test_formatted_numbers(read_column, cells, values):
    table = read_column(cells)
    assert table.names == ("a", "b")
    assert_array_equal(table.X[:, 0], values)


@pytest.mark.parametrize(("sep", "cells"), [(",", ["1,234", "56"]), (";", ["1.234", "56"])])
def test_an_ambiguous_mark_needs_the_option(read_column, sep, cells):
    with pytest.raises(ValueError, match=r"'a', row 2 .*--decimal"):
        read_column(cells, sep=sep)
    values = {read_column(cells, sep=sep, decimal=mark).X[0, 0] for mark in ".,"}
    assert values == {1.234, 1234}


def test_other_columns_resolve_an_ambiguous_mark(read_content):
    assert_array_equal(read_content("a;y\n1.234;0,5\n7;2\n").X, [[1234], [7]])
    assert_array_equal(read_content("a;y\n1.234;0.5\n7;2\n").X, [[1.234], [7]])
    assert_array_equal(read_content('a,y\n"1,234",0.5\n7,2\n').X, [[1234], [7]])


@pytest.mark.parametrize(
    ("cells", "invalid_cell"),
    [
        (["1.5", "2.5", "about 3", "4"], "about 3"),
        (["1.5", "2.5", "<0.1", "4"], "<0.1"),
        (["1.5", "2.5", "3,5", "4.5"], "3,5"),
        (["1 kg", "2 kg", "300 g", "4 kg"], "300 g"),
        (["1.5", "2.5", *["unknown"] * 9], "unknown"),
        (["1 kg", "2 kg", "3 g", *[f"{i} kg" for i in range(20)]], "3 g"),
        (["1", "2", "-inf", "4"], "-inf"),
        (["1", "2", "1e999", "4"], "1e999"),
    ],
)
def test_an_invalid_number_column_is_never_read_as_text(read_column, cells, invalid_cell):
    with pytest.raises(ValueError, match=rf"Column 'a', row 4 \(data row 3\).*'{invalid_cell}'"):
        read_column(cells)


@pytest.mark.parametrize("form", ["{}.5 ± 0.1", "'{}.5'", "{}.5D+03", "about {}.5"])
def test_numbers_in_an_unknown_form_are_not_taken_for_an_identifier(read_column, form):
    with pytest.raises(ValueError, match=r"'a', row 2 .*is not a number"):
        read_column(map(form.format, range(30)))


def test_an_explicit_marker_is_missing_in_training_and_prediction(read_column, read_new_rows):
    table = read_column(["1.5", "-999.0", "unknown", "4"], missing=("unknown", "-999"))
    assert_array_equal(table.X[:, 0], [1.5, NAN, NAN, 4])
    assert_array_equal(read_new_rows(table, "a,b\n-999,1\n").X, [[NAN, 1]])


def test_a_changed_unit_is_refused(read_column, read_new_rows):
    with pytest.raises(ValueError, match="unlike the training values, in 'kg'"):
        read_new_rows(read_column(["1 kg", "2 kg", "4 kg"]), "a,b\n3 g,1\n")
    with pytest.raises(ValueError, match="unlike the training values, in '%'"):
        read_new_rows(read_column(["1%", "2%", "4%"]), "a,b\n0.03,1\n")


@pytest.mark.parametrize(
    ("cell", "problem"),
    [("", "missing"), ("NA", "missing"), ("inf", "infinite"), ("high", "not a number")],
)
def test_an_invalid_target_names_its_column_and_row(read_content, cell, problem):
    with pytest.raises(ValueError, match=rf"Column 'y', row 5 \(data row 2\).*{problem}"):
        read_content(f"Title\na,y\n1,2\n\n3,{cell}\n5,4\n6,1\n")


def test_weights_are_no_feature_and_not_negative(read_content):
    table = read_content("a,w,y\n1,2,3\n4,0.5,7\n", weight="w")
    assert table.names == ("a",)
    assert_array_equal(table.weight, [2, 0.5])
    with pytest.raises(ValueError, match=r"'w', row 3.*negative"):
        read_content("a,w,y\n1,2,3\n4,-1,7\n", weight="w")


def test_text_becomes_indicators_and_na_can_be_a_category(read_column):
    table = read_column(["EU", "NA", "None", "", " EU "])
    assert table.names == ("a=EU", "a=NA", "a=None", "b")
    assert_array_equal(table.X[:, :3], [[1, 0, 0], [0, 1, 0], [0, 0, 1], [NAN] * 3, [1, 0, 0]])
    assert "'a' is text, and became 3 indicators" in table.notes[0]


@pytest.mark.parametrize(
    ("cells", "names"),
    [
        (["yes", "no", "no"], ["a=yes"]),
        (["+", "-", "-"], ["a=-"]),
        (["x", "", "x"], ["a=x"]),
        (["AA", "Aa", "aa", "Aa"], ["a=AA", "a=Aa", "a=aa"]),
        (["1st", "2nd", "3rd", "1st"], ["a=1st", "a=2nd", "a=3rd"]),
        (["4wd", "fwd", "4wd", "4wd"], ["a=fwd"]),
        (["0-9", "10-19", "0-9"], ["a=10-19"]),
        (["e\u0301", "\u00e9", "o"], ["a=\u00e9"]),
        (["same"] * 3, []),
        (["", "", ""], []),
    ],
)
def test_categories(read_column, cells, names):
    assert list(read_column(cells).names) == [*names, "b"]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("a", [f"P{i}" for i in range(300)]),
        ("a", [f"P{i // 3}" for i in range(900)]),
        ("a", [f"{i * 2654435761 % 2**32:08x}" for i in range(300)]),
        ("a", [f"{i}-{i * 7}" for i in range(300)]),
        ("OrderID", [str(i * 7919 % 100_003) for i in range(300)]),
    ],
)
def test_an_identifier_is_left_out_unless_kept(read_column, name, cells):
    table = read_column(cells, name)
    assert table.names == ("b",)
    assert "identifier" in table.notes[0]
    assert 1 < len(read_column(cells, name, keep=(name,)).names) <= 52


@pytest.mark.parametrize("name", ["day", "x", "acid", "humid", "cetane index"])
def test_a_feature_that_counts_up_is_kept(read_column, name):
    assert read_column(range(1, 30), name).names == (name, "b")


def test_rare_levels_share_an_indicator_with_unseen_ones(read_column, read_new_rows):
    table = read_column(["p", "q"] * 30 + [f"rare{i}" for i in range(20)])
    assert table.names == ("a=p", "a=q", "a=(other)", "b")
    assert_array_equal(table.X[:, :3].sum(axis=0), [30, 30, 20])
    assert_array_equal(
        read_new_rows(table, "a,b\nnew,1\n,1\n").X, [[0, 0, 1, 1], [NAN, NAN, NAN, 1]]
    )


def test_later_files_follow_the_stored_levels(read_column, read_new_rows):
    table = read_column(["01", "02", "x", "01", "Up"], text=("a",))
    rows = read_new_rows(table, "a,b\n02,0\n1,0\n2.0,0\nUP,0\n7,0\n")
    expected = [[0, 1, 0, 0], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [NAN] * 4]
    assert_array_equal(rows.X[:, :4], expected)
    assert "unseen in the training table. They count as missing: '7'" in rows.notes[0]


def test_an_indicator_never_takes_another_columns_name(read_content):
    assert len(set(read_content("a,a=q,y\np,1,2\nq,3,1\nq,2,5\n").names)) == 2


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%Y/%m/%d"]
)
def test_dates_count_days(read_column, form):
    days = [date(2024, 1, 31), date(1999, 2, 1), date(2025, 12, 3)]
    table = read_column([*(day.strftime(form) for day in days), "NA"])
    assert_array_equal(table.X[:, 0], [*((day - date(1970, 1, 1)).days for day in days), NAN])


def test_times_are_parts_of_a_day(read_column):
    assert_array_equal(
        read_column(["1970-01-02T08:00+02:00", "1970-01-01 12:00"]).X[:, 0], [1.25, 0.5]
    )
    assert_array_equal(read_column(["06:00", "18:00"]).X[:, 0], [0.25, 0.75])


def test_ambiguous_dates_need_the_option_or_the_training_table(read_column, read_new_rows):
    with pytest.raises(ValueError, match="--date-format '%d/%m/%Y' or --date-format '%m/%d/%Y'"):
        read_column(["01/02/1970", "03/01/1970"])
    table = read_column(["01/02/1970", "03/01/1970"], date_format="%m/%d/%Y")
    assert_array_equal(table.X[:, 0], [1, 59])
    assert read_new_rows(table, "a,b\n01/03/1970,0\n").X[0, 0] == 2
    assert read_new_rows(table, "a,b\n1970-01-03,0\n").X[0, 0] == 2


def test_an_invalid_date_names_its_row(read_column, read_new_rows):
    with pytest.raises(ValueError, match=r"row 3 .*'2024-02-30' is not a date"):
        read_column(["2024-01-01", "2024-02-30", "2024-03-01"])
    with pytest.raises(ValueError, match="'2024' is not a date"):
        read_new_rows(read_column(["2024-01-01", "2024-03-01"]), "a,b\n2024,1\n")


def test_every_well_populated_level_gets_an_indicator(read_column, read_new_rows):
    stores = [f"S{index:03}" for index in range(300)]
    table = read_column(stores * 5 + ["rare"] * 4)
    assert table.names == (*(f"a={store}" for store in stores), "a=(other)", "b")
    assert_array_equal(table.X[:, :-1].sum(axis=0), [5] * 300 + [4])
    assert read_new_rows(table, "a,b\nS299,0\n").X[0].nonzero()[0].tolist() == [299]


def test_the_rarest_levels_are_pooled_past_the_limit(monkeypatch):
    counts = Counter({f"S{index:04}": 6 if index >= 3000 else 5 for index in range(5000)})
    assert categories.select_levels(counts, False) == tuple(counts)[3000:]
    monkeypatch.setattr(categories, "MAX_INDICATOR_CELLS", 100 * counts.total())
    assert len(categories.select_levels(counts, False)) == 100


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_a_data_frame_is_encoded_like_its_file(read_content, convert):
    frame = pd.DataFrame(
        {
            "kind": pd.Categorical(["p", "q", None, "p"]),
            "city": ["Lyon", "Paris", "Nice", "Nice"],
            "day": pd.to_datetime(["1970-01-02", "1970-02-01", None, "1969-12-31"]),
            "size": [1.5, NAN, 2.0, 4.0],
        }
    )
    expected = read_content(frame.assign(y=[1, 2, 3, 5]).to_csv(index=False))
    sheet, indices = Sheet.from_frame(convert(frame)), range(4)
    encoder = ColumnEncoder.for_sheet(sheet, indices, Reading())
    columns, X = encoder.learn_columns(sheet, indices, text=(), keep=())
    assert columns == expected.encoding.columns
    assert_array_equal(X, expected.X)
    assert_array_equal(encoder.encode_columns(Sheet.from_frame(frame[:2]), indices, columns), X[:2])
