import csv
import io
import re
from calendar import month_abbr
from contextlib import suppress
from itertools import product
from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from gsa_widgets import InputError, Study
from gsa_widgets.io.cells import escape_formula, unescape_formula
from gsa_widgets.io.tables import Upload, read_table

CLEAN = pd.DataFrame(
    {
        "soil": ["clay", "sand", "loam", "clay"],
        "sown": pd.to_datetime(["2024-01-15", "2024-02-03", "2024-03-21", "2024-04-02"]),
        "dose": [1234.5, -0.75, 3.125, np.nan],
        "plants": [12, 1500, 7, 9],
        "fed": [True, False, True, False],
    }
)
ROWS = [
    "soil,sown,dose,plants,fed",
    "clay,2024-01-15,1234.5,12,true",
    "sand,2024-02-03,-0.75,1500,false",
    "loam,2024-03-21,3.125,7,true",
    "clay,2024-04-02,,9,false",
]
TEXT = "\n".join(ROWS) + "\n"
GERMAN = """soil;sown;dose;plants;fed
clay;15.01.2024;1.234,5;12;TRUE
sand;03.02.2024;-0,75;1.500;FALSE
loam;21.03.2024;3,125;7;TRUE
clay;02.04.2024;#N/A;9;FALSE
"""
DIALECTS = {
    "plain": TEXT,
    "byte-order mark and Windows line ends": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "old Mac line ends": TEXT.replace("\n", "\r"),
    "tabs": TEXT.replace(",", "\t"),
    "bars": TEXT.replace(",", " | "),
    "spaces after commas": TEXT.replace(",", ", "),
    "German": GERMAN,
    "stated separator": "sep=;\n" + TEXT.replace(",", ";"),
    "title": "Field trial, spring,,,,\n,,,,\n" + TEXT,
    "export details": "Exported:,2024-05-01\nBy:,the lab\n\n" + TEXT,
    "comments": "# made by a script\n" + TEXT + "# the end\n",
    "empty rows": TEXT.replace("\n", "\n,,,,\n \n"),
    "empty last column": TEXT.replace("\n", ",\n"),
    "units": "\n".join([ROWS[0], ",,mg,count,", *ROWS[1:]]),
    "dashes for units": "\n".join([ROWS[0], ",,-,-,", *ROWS[1:]]),
    "totals": TEXT + "Total,,1236.875,1528,\n",
    "a note below": TEXT + "\nSource: the field book\n",
    "row numbers": "\n".join(f"{i or ''},{row}" for i, row in enumerate(ROWS)),
    "R's row names": "\n".join([ROWS[0], *(f"{i},{r}" for i, r in enumerate(ROWS[1:], 1))]),
    "thousands": TEXT.replace("1234.5", '"1,234.5"').replace("1500", '"1,500"'),
    "accountants' minus": TEXT.replace("-0.75", "(0.75)"),
    "typographic minus": TEXT.replace("-0.75", "\u22120.75"),
    "label in another case": TEXT.replace("clay", "CLAY.", 1),
    "two files joined": "\n".join([*ROWS[:3], "\ufeff" + ROWS[0], *ROWS[3:]]),
    "percent": TEXT.replace("-0.75", "-75%")
    .replace("1234.5", "123450%")
    .replace("3.125", "312.5 %"),
    "unit": TEXT.replace("-0.75", "-0.75 °C").replace("4.5", "4.5°C").replace("3.125", "3.125 °C"),
    "currency": TEXT.replace("-0.75", "-$0.75").replace("1234.5", '"$1,234.50"'),
    "dimensionless units": "\n".join([ROWS[0], ",,%,1,", *ROWS[1:]]),
    "only dashes for units": "\n".join([ROWS[0], "-,-,-,-,-", *ROWS[1:]]),
    "month names": re.sub(r"2024-0(.)-(..)", lambda m: f"{month_abbr[int(m[1])]}-{m[2]}-24", TEXT),
    "one unit": "\n".join([ROWS[0], ",,mg,,", *ROWS[1:]]),
    "footnote with a comma": TEXT + "Source: the field book, page two\n",
    "Fortran": TEXT.replace("1234.5", "1.2345D+03"),
    "code fence": f"```csv\n{TEXT}```\n",
}


def read_text(text, *args, **kwargs):
    return read_table(Upload("t.csv", text.encode()), *args, **kwargs)


def assert_equals_clean_table(table):
    frame = pd.DataFrame({name: table.parse_series(name) for name in table.columns})
    pd.testing.assert_frame_equal(frame, CLEAN, check_dtype=False)
    assert [dtype.kind for dtype in frame.dtypes[1:]] == list("Mfib")


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("expected_columns", [(), ("PLANTS",)])
def test_dialect_gives_clean_table(dialect, expected_columns):
    assert_equals_clean_table(read_text(DIALECTS[dialect], expected_columns))


@pytest.mark.parametrize("extra_line", ["", "\n", ",,\n", "# a, b, c\n", "soil,dose,fed\n"])
@pytest.mark.parametrize(
    "soil", ["clay", '"clay"', '"clay, wet"', '"5"" deep"', ' "clay"', '"a\nb"']
)
def test_quoted_cells_and_extra_lines_match_pandas(extra_line, soil):
    rows = [f"{soil if i % 97 == 0 else 'sand'},{i / 8}, yes\n" for i in range(300)]
    text = "".join(["soil,dose,fed\n", *rows[:200], extra_line, *rows[200:]])
    table = read_text(text)
    expected = pd.read_csv(io.StringIO("".join(rows)), header=None, skipinitialspace=True)
    assert [
        table.parse_series(name).tolist() for name in table.columns
    ] == expected.T.to_numpy().tolist()
    assert table.line_numbers[-1] == text.count("\n")


@pytest.mark.parametrize("label", ["a|b", "a;b", "a\tb"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC])
def test_separator_inside_every_label_does_not_split_rows(label, quoting):
    trial = create_trial()[["rain", "site", "y"]].assign(site=label)
    table = read_text(trial.to_csv(index=False, quoting=quoting))
    pd.testing.assert_frame_equal(parse_frame(table), trial)


def test_space_separated_table_from_r_is_read():
    table = read_text('"dose" "y"\n"1" 0.5 2.5\n"2" 1.5 3.5\n"3" NA 7.25\n')
    np.testing.assert_array_equal(parse_frame(table), [[0.5, 2.5], [1.5, 3.5], [np.nan, 7.25]])


def test_strings_in_parquet_are_read_as_in_csv_except_for_codes():
    trial = create_trial().assign(code=[f"{i % 20:03}" for i in range(60)])
    data = trial.assign(rain=trial.rain.map("{} mm".format)).to_parquet()
    pd.testing.assert_frame_equal(parse_frame(read_table(Upload("t.parquet", data))), trial)


def test_excel_and_parquet_give_clean_table(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"Notes": ["See the next sheet"]}).to_excel(book, sheet_name="About")
        CLEAN.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    CLEAN.to_parquet(tmp_path / "t.parquet")
    assert_equals_clean_table(read_table(tmp_path / "t.xlsx", ["dose"]))
    assert_equals_clean_table(read_table(tmp_path / "t.parquet"))
    with pytest.raises(InputError, match="Did you mean 'Data'"):
        read_table(tmp_path / "t.xlsx", sheet="data")


@pytest.mark.parametrize("separator", [" ", "   ", ",", ", ", "\t", ";"])
@pytest.mark.parametrize("column_count", [1, 2, 3, 5])
def test_headerless_floats_round_trip_exactly(separator, column_count):
    rng = np.random.default_rng(column_count)
    values = rng.normal(size=(70, column_count)) * 10.0 ** np.arange(column_count)
    text = io.StringIO()
    np.savetxt(text, values, delimiter=separator)
    texts = [text.getvalue()] + [text.getvalue().replace(".", ",")] * ("," not in separator)
    for content in [*texts, "Spring trial\n" * (column_count > 2) + texts[0]]:
        table = read_text(content, require_header=False)
        assert not table.has_header
        assert np.array_equal(np.column_stack([*map(table.parse_numbers, table.columns)]), values)


@pytest.mark.parametrize("first", ["nan", "NA", "#DIV/0!"])
def test_failed_first_run_is_not_a_header(first):
    values = read_text(f"{first}\n1.5\n2.5\n", require_header=False).parse_numbers("0")
    np.testing.assert_array_equal(values, [np.nan, 1.5, 2.5])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;b\n1.234;5\n2.345;6\n", "line 2.*'1.234'.*decimal"),
        ('a,b\n"1,234",5\n"2,345",6\n', "line 2.*'1,234'.*decimal"),
        ("a,b\n01/02/2024,5\n03/04/2024,6\n", "'01/02/2024'.*day or the month"),
        ("a,b\n1,5\n2,6\nabout 3,7\n", "line 4.*'about 3'.*not a number"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8\n", "line 4 has 2 fields"),
        ("a,b\n1,2\n3,4\n5,6,7\n", "line 4 has 3 fields"),
        ("a,b\n1%,5\n2%,6\n3,7\n", "line 4.*'3'.*unit"),
        ("a,b\n1 kg,5\n2 kg,6\n300 g,7\n", "line 4.*'300 g'.*unit"),
        ("a,b\n1,5\n-999,6\n3,7\n", "line 3.*'-999'.*missing=-999"),
        ('a,b\n1,x\n2,"y\n3,z\n4,w\n', "line 3.*quote"),
        ("a,a\n1,2\n", "Two columns"),
        ("1.5,2\n3,4\n", "no header"),
        ("2,5\n3,25\n", "decimal comma, or two numbers"),
        ("a,b\n", "no rows"),
        ("", "empty"),
    ],
)
def test_ambiguous_table_is_refused_with_its_cause(text, message):
    with pytest.raises(InputError, match=message):
        read_text(text).parse_series("a")


def test_significant_case_is_kept():
    for levels in (["AA", "Aa", "aa"], ["AABB", "AaBb", "aabb"], ["m", "M"], ["mPa", "MPa"]):
        assert (
            read_text("g,y\n" + "".join(f"{g},1\n" for g in levels)).parse_series("g").tolist()
            == levels
        )


def test_decimal_option_resolves_ambiguity():
    text = "a;b\n1.234;5\n2.345;6\n"
    assert read_text(text, decimal=",").parse_numbers("a").tolist() == [1234, 2345]
    assert read_text(text, decimal=".").parse_numbers("a").tolist() == [1.234, 2.345]


def test_unreadable_file_is_refused(tmp_path):
    for data, message in [
        ("é,b\n1,2".encode("cp1252"), "UTF-8"),
        (b"PK\x03\x04junk", "Cannot read"),
    ]:
        with pytest.raises(InputError, match=message):
            read_table(Upload("t.csv", data))
    with pytest.raises(InputError, match="No such file"):
        read_table(tmp_path / "absent.csv")


def test_formula_escaping_round_trips():
    rng = np.random.default_rng(0)
    for _ in range(2000):
        text = "".join(rng.choice(list("'=+-@ \ta1"), rng.integers(5)))
        assert unescape_formula(escape_formula(text)) == text
        assert not escape_formula(text).startswith(("=", "@", "\t", "+a", "-a"))
    assert [escape_formula(text) for text in ("-1.5", "-", "dose")] == ["-1.5", "-", "dose"]


def parse_frame(table):
    return pd.DataFrame({name: table.parse_series(name) for name in table.columns})


def read_frame_as(frame, file_format):
    if file_format == "parquet":
        return read_table(Upload("t.parquet", frame.to_parquet()))
    text = frame.to_csv(index=frame.shape[1] > 1)
    return read_text(text) if file_format == "csv" else read_table(frame)


def create_trial(row_count=60):
    rng = np.random.default_rng(0)
    site = np.sort(rng.choice(["east", "north", "west"], row_count))
    rain = rng.uniform(400, 1600, row_count).round(1)
    kids = rng.integers(0, 5, row_count)
    return pd.DataFrame(
        {"site": site, "rain": rain, "kids": kids, "y": (rain / 30 + kids).round(2)}
    )


@pytest.mark.parametrize("seed", range(120))
def test_random_table_round_trips_in_random_dialect(seed):
    rng = np.random.default_rng(seed)
    row_count = rng.integers(4, 80)

    def choose(*options):
        return options[rng.integers(len(options))]

    separator = choose(",", ";", "\t", "|")
    decimal, unit = choose(".", ","), choose("", "", " kg", "°C", " m3/s", " €")
    thousands = choose("", " ", "'", "," if decimal == "." else ".")
    date_format = choose("%Y-%m-%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%y", "%B %d, %Y", "%d-%b-%y")
    days = pd.to_timedelta(np.r_[19, rng.integers(0, 900, row_count - 1)], "D")
    columns = {
        "exact": (rng.normal(size=row_count) * 10.0 ** rng.integers(-9, 9), repr),
        "measured": (rng.normal(0, 3000, row_count).round(2), lambda x: f"{x:_.2f}{unit}"),
        "count": (rng.integers(-5, 90, row_count), str),
        "label": (rng.choice(["clay", "wet, dry", 'a "b"', "é;è", "mean"], row_count), str),
        "day": (pd.Timestamp("2024-01-01") + days, lambda day: day.strftime(date_format)),
        "flag": (rng.random(row_count) < 0.5, choose(str, lambda flag: str(flag).upper())),
    }
    names = list(rng.permutation(["exact", "measured", *rng.permutation([*columns][2:])[:3]]))
    expected = pd.DataFrame({str(name): columns[name][0] for name in names})
    text = pd.DataFrame({name: [*map(columns[name][1], expected[name])] for name in expected})
    for name in ("exact", "measured"):
        text[name] = text[name].str.replace(".", decimal).str.replace("_", thousands)
    expected.loc[3, "exact"], text.loc[3, "exact"] = np.nan, choose("", "NA", "#DIV/0!", "-")
    content = choose("", "Field trial\n\n", "# by a script\n", f"sep={separator}\n") + text.to_csv(
        sep=separator, index=choose(False, True), quoting=choose(csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
    )
    content += choose("", "\n\n", "Source: the lab\n")
    encoding = choose(None, "utf-8-sig", "utf-16", "cp1252")
    data = content.replace("\n", choose("\n", "\r\n", "\r")).encode(encoding or "utf-8")
    actual = parse_frame(read_table(Upload("t.csv", data), encoding=encoding))
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False, check_exact=True)


def test_corrupt_text_is_read_or_refused():
    rng = np.random.default_rng(0)
    fragments = [*'",;\t| \n\n#1-.%e$', "", "nan", "inf", "1e999", "Total", "sep=", "\0"]
    for _ in range(300):
        characters = list(rng.choice([*DIALECTS.values()])[: rng.choice([12, 60, 999])])
        for index in rng.integers(len(characters), size=rng.integers(1, 8)):
            characters[index] = rng.choice(fragments)
        with suppress(InputError):
            parse_frame(read_text("".join(characters), require_header=rng.random() < 0.5))


@pytest.mark.parametrize(
    "statistics",
    [
        {"Total (n=60)": "sum"},
        {"": "sum"},
        {"Mean": "mean", "SD": "std"},
        {"Summe": "sum", "Mittel": "mean", "Min": "min", "Max": "max", "n": "count"},
    ],
)
@pytest.mark.parametrize("columns", [["site", "rain", "kids", "y"], ["rain", "kids", "y"], ["y"]])
@pytest.mark.parametrize("file_format", ["csv", "parquet", "frame"])
def test_summary_rows_are_detected_by_arithmetic(statistics, columns, file_format):
    trial = create_trial()
    footer = trial.iloc[:, 1:].agg([*statistics.values()]).round(2).assign(site=[*statistics])
    table = read_frame_as(pd.concat([trial, footer], ignore_index=True)[columns], file_format)
    pd.testing.assert_frame_equal(parse_frame(table), trial[columns], check_dtype=False)
    assert re.search("(lines? 62|rows? 60).*totals", table.notes[0])


@pytest.mark.parametrize("file_format", ["csv", "parquet"])
@pytest.mark.parametrize("statistic", ["sum", "mean"])
def test_subtotals_are_detected_by_arithmetic(file_format, statistic):
    trial, parts = create_trial(), []
    for site, group in [*trial.groupby("site"), ("Grand", trial)]:
        total = group[["rain", "y"]].agg([statistic]).round(2).assign(site=f"{site} Total")
        parts += [total] if site == "Grand" else [group, total]
    table = read_frame_as(pd.concat(parts, ignore_index=True), file_format)
    pd.testing.assert_frame_equal(parse_frame(table), trial, check_dtype=False)


def test_total_above_the_data_and_quartiles_below_it_are_detected():
    trial = create_trial().drop(columns="site")
    for parts in ([trial.agg(["sum"]), trial], [trial, trial.describe().round(2)]):
        table = read_text(pd.concat(parts).to_csv())
        pd.testing.assert_frame_equal(parse_frame(table), trial)


def test_center_point_and_origin_are_not_summaries():
    corners = np.array([*product([100, 300], [1000, 2000], [50, 250], [-400, 400])])
    for rows in (
        np.vstack([corners, corners.mean(0)]),
        np.vstack([corners - corners.mean(0), [0] * 4]),
    ):
        frame = pd.DataFrame(rows).add_prefix("x").eval("y = x0 ** 2 + x1")
        assert len(read_table(frame)) == 17


def test_small_counts_that_add_up_are_not_subtotals():
    assert len(read_table(pd.Series([1, 1, 2, 0, 1, 1, 2, *[1, 0, 1, 1] * 10]))) == 47


@pytest.mark.parametrize("labels", [["east"] * 59 + ["mean"], [f"# {i % 7}" for i in range(60)]])
def test_data_rows_with_misleading_labels_are_kept(labels):
    trial = create_trial().assign(site=labels)
    pd.testing.assert_frame_equal(parse_frame(read_text(trial.to_csv(index=False))), trial)


def test_discrete_data_rows_are_not_summaries():
    rng = np.random.default_rng(0)
    for _ in range(200):
        shape = rng.integers(4, 40), rng.integers(1, 6)
        values = pd.DataFrame(rng.poisson(rng.choice([0.3, 2, 50]), shape)).add_prefix("x")
        values = values.sort_values("x0") if rng.random() < 0.5 else values
        assert len(read_text(values.to_csv(index=False))) == len(values)


@pytest.mark.parametrize(
    ("dialect", "note"),
    [
        ("export details", "lines 1, 2 (above the table)"),
        ("comments", "line 7 (a comment)"),
        ("units", "line 2 (units)"),
        ("two files joined", "line 4 (a repeated header)"),
        ("a note below", "line 7 (a footnote)"),
        ("row numbers", "column 1 (row numbers)"),
    ],
)
def test_excluded_rows_and_columns_are_named(dialect, note):
    assert note in " ".join(read_text(DIALECTS[dialect]).notes)


def test_word_among_few_numbers_is_a_level():
    table = read_text("dose,y\n10,1\nnone,2\n20,3\n10,4\n")
    assert table.parse_series("dose").tolist() == ["10", "none", "20", "10"]


def test_hidden_sheet_is_skipped_and_read_sheet_is_named(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as writer:
        CLEAN[:2].to_excel(writer, sheet_name="Old", index=False)
        CLEAN.to_excel(writer, sheet_name="New", index=False)
        writer.book["Old"].sheet_state, writer.book.active = "hidden", 1
    assert_equals_clean_table(table := read_table(tmp_path / "t.xlsx", ["dose"]))
    assert "the sheet 'New' is read. Left out: 'Old'" in table.notes[0]
    assert len(read_table(tmp_path / "t.xlsx", sheet="Old")) == 2


@pytest.mark.parametrize("columns", [["site", "rain", "y"], ["rain", "y", "site"]])
def test_merged_cell_belongs_to_each_of_its_rows(tmp_path, columns):
    trial, column = create_trial()[columns], "ABC"[columns.index("site")]
    with pd.ExcelWriter(tmp_path / "t.xlsx") as writer:
        trial.to_excel(writer, index=False, startrow=2)
        sheet = writer.book.active
        sheet["A1"] = "Field trial"
        sheet.merge_cells("A1:C2")
        for rows in trial.groupby("site").indices.values():
            sheet.merge_cells(f"{column}{rows[0] + 4}:{column}{rows[-1] + 4}")
    pd.testing.assert_frame_equal(parse_frame(read_table(tmp_path / "t.xlsx")), trial)


@pytest.mark.parametrize("result", ["", "0", "4"])
def test_formula_is_read_only_if_calculated(tmp_path, result):
    workbook = openpyxl.Workbook()
    for row in [["a", "y"], [1, 2], [2, "=2*A3"]]:
        workbook.active.append(row)
    workbook.save(tmp_path / "raw.xlsx")
    with ZipFile(tmp_path / "raw.xlsx") as raw, ZipFile(tmp_path / "t.xlsx", "w") as patched:
        for name in raw.namelist():
            xml = re.sub("<v ?/>|<v></v>", f"<v>{result}</v>", raw.read(name).decode())
            patched.writestr(name, xml)
    if result == "4":
        assert read_table(tmp_path / "t.xlsx").parse_numbers("y").tolist() == [2, 4]
    else:
        with pytest.raises(InputError, match="cell B3 was not calculated"):
            read_table(tmp_path / "t.xlsx")


@pytest.fixture
def study():
    return Study(X=dict.fromkeys("abc", (0, 1)))


@pytest.fixture
def runs(study, tmp_path):
    design = pd.read_csv(study.export(tmp_path / "design.csv", "sobol", 16))
    return design[["run_id"]].assign(y=design.a + 2 * design.b)


@pytest.mark.parametrize("sentinel", [-999, 9999, 1e30])
@pytest.mark.parametrize(("is_named", "failed_count"), [(True, 3), (False, 0)])
def test_ingest_refuses_sentinel_until_named_or_accepted(
    study, runs, sentinel, is_named, failed_count
):
    runs.loc[[5, 9, 40], "y"] = sentinel
    with pytest.raises(InputError, match=r"row 5.*far from all other values.*3 such cells"):
        study.ingest(runs)
    assert study.ingest(runs, missing=sentinel if is_named else "").failed == failed_count


@pytest.mark.parametrize(
    "marker", ["", "NA", "-nan", "-1.#IND", "None", "FAILED", "#DIV/0!", "#SPILL!", "--", "?"]
)
def test_standard_marker_is_a_failed_run(study, runs, marker):
    assert study.ingest(runs.assign(y=runs.y.astype(str).mask(runs.index == 4, marker))).failed == 1


@pytest.mark.parametrize("template", ["{}", "{} kg", "${}"])
def test_ingest_reads_localized_outputs_with_title_and_total(study, runs, template):
    texts = [template.format(y).replace(".", ",") for y in (*runs.y, runs.y.sum())]
    lines = map(";".join, zip([*runs.run_id, "Total (n=84)"], texts, strict=True))
    text = "\n".join(["Batch 7", "run_id;y", *lines])
    assert "line 87 (totals" in repr(study.ingest(Upload("t.csv", text.encode())))
    expected = Study(lambda x: x[:, 0] + 2 * x[:, 1], study.inputs).run("sobol", 16)
    np.testing.assert_allclose(study.run("sobol", 16).ST, expected.ST, atol=1e-12)


def test_ingest_takes_encoding_and_text_markers(study, runs, tmp_path):
    runs = runs.assign(y=runs.y.astype(str).mask(runs.index == 4, "échec"))
    runs.to_csv(tmp_path / "runs.csv", encoding="cp1252")
    with pytest.raises(InputError, match="encoding="):
        study.ingest(tmp_path / "runs.csv")
    assert study.ingest(tmp_path / "runs.csv", encoding="cp1252", missing=["échec"]).failed == 1


@pytest.mark.parametrize(
    "format_output",
    [
        "[{:.0f}]".format,
        "np.float64({})".format,
        "{:.2f} ± 0.1".format,
        lambda y: "high" if y > 1 else "low",
    ],
)
def test_ingest_does_not_take_other_column_for_text_output(study, runs, format_output):
    text_runs = runs.assign(y=runs.y.map(format_output))
    for extra in ({"index": range(len(runs))}, {"seconds": np.linspace(1, 2, len(runs))}):
        with pytest.raises(InputError, match=r"'y' is not a number"):
            study.ingest(text_runs.assign(**extra))
    hosts = [f"node {i % 3}" for i in runs.index]
    times = pd.date_range("2024-01-01", periods=len(runs), freq="1250ms").astype(str)
    status = study.ingest(runs.reset_index().assign(host=hosts, time=times))
    assert study.outputs == ["y"]
    assert "'index', 'host'" in repr(status)
