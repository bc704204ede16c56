import numpy as np
import pytest
from numpy.testing import assert_array_equal

from polyamp.io.tables import read_rows
from polyamp.preprocessing.encoding.records import Column, Encoding

HEAD = "city,size,price,y\n"
BODY = (
    "Paris,1.5,1200.5,3.25\nLyon,-2.25,13400,4.5\nParis,3.125,900,1.75\n"
    "Lyon,0.5,2100.25,-2\nLyon,7,450,0.125\n"
)
CLEAN = HEAD + BODY
X = [[1, 1.5, 1200.5], [0, -2.25, 13400], [1, 3.125, 900], [0, 0.5, 2100.25], [0, 7, 450]]
Y = [3.25, 4.5, 1.75, -2, 0.125]


def map_lines(change, text=CLEAN):
    return "".join(change(line) + "\n" for line in text.splitlines())


def add_row_numbers(name, start=1):
    rows = (f"{i},{line}\n" for i, line in enumerate(BODY.splitlines(), start))
    return name + HEAD + "".join(rows)


VARIANTS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "aligned": map_lines(lambda line: "".join(f"{cell:>10}" for cell in line.split(","))),
    "numpy's header": "# " + CLEAN.replace(",", " "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas and tabs": CLEAN.replace(",", "\t").replace(".", ","),
    "decimal commas in quotes": map_lines(
        lambda line: ",".join(f'"{cell.replace(".", ",")}"' for cell in line.split(","))
    ),
    "blanks and quotes": map_lines(lambda line: ", ".join(f'"{c}"' for c in line.split(","))),
    "excel's sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": "\n\n" + CLEAN.replace("\nParis", "\n\n,,,\n  \nParis") + "\n,,,\n",
    "title": "Prices; all of them\n\n" + CLEAN,
    "padded title": "Prices,,,\n,,,\n" + CLEAN,
    "long title": "Prices, by city, size, year, and more, too\n" + CLEAN,
    "title and decimal commas": "Preise, 2024\n" + CLEAN.replace(",", ";").replace(".", ","),
    "metadata": "Target,y\nRows,5\nExported,2024-01-01\n\n" + CLEAN,
    "comments": "# made by hand\n# y is the yield\n" + CLEAN + "# end\n",
    "group names": "place,inputs,inputs,output\n" + CLEAN,
    "units": HEAD + ",m2,EUR,1/s\n" + BODY,
    "total": CLEAN + "Total,9.875,18050.75,7.625\n",
    "total and notes": CLEAN + "\nTOTAL:,,,7.625\n\nSource: a survey, 2024\n* estimated,,,\n",
    "mean": CLEAN + "Mean,1.98,3610.15,1.525\n",
    "code fence": "```csv\n" + CLEAN + "```\n",
    "trailing separators": map_lines(lambda line: line + ","),
    "trailing separators below the header": HEAD + map_lines(lambda line: line + ",", BODY),
    "trailing separator in one row": CLEAN.replace("4.5\n", "4.5,,\n"),
    "empty first column": map_lines(lambda line: "," + line),
    "pandas index": add_row_numbers(",", start=0),
    "pandas index saved twice": add_row_numbers("Unnamed: 0,", start=0),
    "R's row names": add_row_numbers("").replace("city", '"city"'),
    "row numbers": add_row_numbers("No.,"),
    "identifier": add_row_numbers("customer_id,", start=10_001),
}


@pytest.mark.parametrize("text", VARIANTS.values(), ids=VARIANTS)
def test_file_variants_give_the_clean_result(read_content, text):
    table = read_content(text)
    assert table.names == ("city=Paris", "size", "price")
    assert_array_equal(table.X, X)
    assert_array_equal(table.y, Y)


@pytest.mark.parametrize("text", VARIANTS.values(), ids=VARIANTS)
def test_file_variants_give_the_same_rows_to_predict(read_content, read_new_rows, text):
    assert_array_equal(read_new_rows(read_content(CLEAN), text).X, X)


@pytest.mark.parametrize(
    ("case", "note"),
    [
        ("title", "header is row 3"),
        ("total", "totals or notes, from row 7"),
        ("units", "row 2, which holds units"),
        ("empty rows", "Skipped 3 empty rows"),
        ("pandas index", "identifier"),
        ("row numbers", "numbers the rows"),
    ],
)
def test_omitted_rows_and_columns_are_noted(read_content, case, note):
    assert note in " ".join(read_content(VARIANTS[case]).notes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (" \n,,\n", "is empty"),
        (HEAD, "no rows of data"),
        (BODY, "--header-row 0"),
        (CLEAN.replace(",y", ",yy"), "no column 'y'. Did you mean 'yy'"),
        (CLEAN.replace("price", "y"), "more than one column called 'y'"),
        (CLEAN.replace(",900,1.75", ",900"), "Row 4 has 3 cells where the others have 4"),
        (CLEAN.replace(",900,", ",9,00,"), "Row 4 has 5 cells"),
        (CLEAN + "Lyon,2", "Row 7 has 2 cells"),
        (CLEAN + "Lyon", "Row 7 has 1 cell"),
        (CLEAN + "Lyon,,,\n", "row 7 .*leaves the target missing"),
        (CLEAN.replace("Lyon,0.5", '"Lyon,0.5'), "quote"),
        ('y,a,b\n1,2,p\n2,3,"q\n3,4,p\n4,5,q"\n5,6,p\n', "Row 3: a quote"),
        (CLEAN + CLEAN, "row 7 .*'y' is not a number"),
        (CLEAN + ",9.875,18050.75,7.625\n", "Row 7 looks like a summary.*--skip-footer 1"),
        (CLEAN + "Total,3,800,2\n", "--skip-footer 0 if it is data"),
        (CLEAN + "Mean,1.98,3610.15,1.525\nSD,3.4,5500,2.5\n", "--skip-footer 2"),
        ("a,y\n1,5,2\n2,5,3\n3,25,1\n", "need quotes or another separator"),
        (CLEAN.encode("utf-16"), "--encoding"),
        (CLEAN.encode("utf-16-le"), "--encoding"),
        (CLEAN.replace("Lyon", "Orléans").encode("cp1252"), "--encoding"),
    ],
)
def test_invalid_files_get_a_message_with_the_cause(read_content, text, message):
    with pytest.raises(ValueError, match=f"table.csv: .*{message}"):
        read_content(text)


def test_options_resolve_what_is_ambiguous(read_content):
    assert_array_equal(read_content(BODY, "column4", header_row=0).X, X)
    assert_array_equal(read_content("1,2,3,4\n5,6,7,y\n" + CLEAN, header_row=3).X, X)
    assert_array_equal(read_content(CLEAN + ",9.875,18050.75,7.625\n", skip_footer=1).X, X)
    assert len(read_content(VARIANTS["total"], skip_footer=0).y) == 6
    assert_array_equal(read_content(CLEAN.replace(",", ":"), sep=":").X, X)
    assert_array_equal(read_content(CLEAN.encode("utf-16"), encoding="utf-16").X, X)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sep": "ab"}, "one ASCII character"),
        ({"sep": ";"}, "no column 'y'"),
        ({"encoding": "nonsense"}, "not a known text encoding"),
        ({"header_row": 40}, "past the end"),
        ({"sheet": "1"}, "is for workbooks"),
        ({"drop": ("sizes",)}, "Did you mean 'size'"),
        ({"drop": ("y",)}, "is no feature"),
        ({"drop": ("city", "size", "price")}, "No column is left"),
    ],
)
def test_wrong_options_get_a_message(read_content, options, message):
    with pytest.raises(ValueError, match=message):
        read_content(CLEAN, **options)


def test_numbers_can_be_column_names(read_content):
    assert read_content("850,852.5,y\n1,2,3\n4,5,7\n").names == ("850", "852.5")
    assert read_content("0,1,2\n1,2,3\n4,5,7\n", target="2").names == ("0", "1")


def test_a_target_named_like_a_value_does_not_drop_the_rows_above_it(read_content):
    with pytest.raises(ValueError, match="no column 'y'"):
        read_content("a,b,sure\n1,2,n\n3,4,n\n5,7,y\n2,2,n\n")


def test_repeated_names_are_disambiguated(read_content, read_new_rows):
    table = read_content("a,a,y\n1,2,3\n4,5,7\n")
    assert table.names == ("a", "a (2)")
    assert_array_equal(read_new_rows(table, "a,a\n8,9\n").X, [[8, 9]])
    with pytest.raises(ValueError, match="more than one column called 'a'"):
        read_new_rows(read_content("a,b,y\n1,2,3\n4,5,7\n"), "a,b,a\n1,2,3\n")


@pytest.mark.parametrize("label", ["Average", "SD", "New York City"])
def test_a_rare_category_in_the_last_row_is_data(read_content, label):
    assert len(read_content(CLEAN + f"{label},1,2,3\n").y) == 6


def test_a_row_with_only_its_first_cell_is_predicted(read_content, read_new_rows):
    assert len(read_new_rows(read_content(CLEAN), CLEAN + "Paris,,,\n").X) == 6


def test_a_line_break_in_quotes_stays_in_its_cell(read_content):
    assert read_content(CLEAN.replace("Paris", '"Paris,\nFrance"')).names[0] == "city=Paris, France"


def test_one_column_keeps_its_decimal_commas_and_missing_values(read_content, read_new_rows):
    table = read_content("the size,y\n1,2\n4,5\n")
    assert_array_equal(read_new_rows(table, "the size\n1,5\n2,25\n3,5\n").X, [[1.5], [2.25], [3.5]])
    assert_array_equal(
        read_new_rows(table, 'the size\n1\n\n3\n""\n').X, [[1], [np.nan], [3], [np.nan]]
    )


def test_columns_are_matched_by_name(read_content, read_new_rows):
    table = read_content("T,t,size,y\n1,2,3,4\n5,7,9,1\n")
    assert_array_equal(read_new_rows(table, "extra,SIZE ,t,T\nq,3,2,1\n").X, [[1, 2, 3]])
    with pytest.raises(ValueError, match="no column 'T'"):
        read_new_rows(table, "t,size\n1,2\n")


def test_a_model_without_names_takes_columns_in_order(write_file):
    encoding = Encoding((Column("x0"), Column("x1")))
    assert_array_equal(read_rows(write_file("a,b\n1,2\n"), encoding, by_name=False).X, [[1, 2]])
    assert_array_equal(read_rows(write_file("x1,x0\n1,2\n"), encoding, by_name=False).X, [[2, 1]])
    with pytest.raises(ValueError, match="2 unnamed columns, and the table has 3"):
        read_rows(write_file("a,b,c\n1,2,3\n"), encoding, by_name=False)
