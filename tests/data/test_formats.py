"""One table gives the same cohort in every format and dialect; an invalid file is rejected with its cause."""

import csv
import gzip
import io
import zipfile

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sweep.config.data import DataSettings
from sweep.config.study import read_study
from sweep.data.cohort import Variable
from sweep.data.loading import load_cohort
from sweep.data.readers.files import hash_table
from sweep.errors import InputError

ROW_COUNT = 40
SITES = ("Genève", "St Gallen, Ost", "Zürich")
VARIABLES = (Variable("age"), Variable("lab"), Variable("site", SITES), Variable("smoker"))

random = np.random.default_rng(0)
VALUES = np.column_stack(
    [
        random.integers(30, 90, ROW_COUNT),
        random.normal(size=ROW_COUNT),
        np.arange(ROW_COUNT) % 3,
        np.arange(ROW_COUNT) // 3 % 2,
    ]
)
VALUES[[1, 2, 3, 4], [0, 1, 2, 3]] = np.nan
DIED = np.arange(ROW_COUNT) % 2
CODED = pd.DataFrame(VALUES, columns=[variable.name for variable in VARIABLES]).assign(died=DIED)
TABLE = CODED.assign(site=CODED.site.map(dict(enumerate(SITES))), smoker=CODED.smoker.map({0: "no", 1: "yes"}))
TEXT = TABLE.to_csv(index=False)


def load_path(path, frame=None, **options):
    return load_cohort(DataSettings(path=str(path), outcome="died", **options), frame=frame)


def load_text(tmp_path, text, **options):
    path = tmp_path / "table.csv"
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return load_path(path, **options)


def assert_expected_cohort(cohort):
    assert cohort.variables == VARIABLES
    np.testing.assert_array_equal(cohort.values, VALUES)
    np.testing.assert_array_equal(cohort.outcome, DIED)
    np.testing.assert_array_equal(cohort.source, np.arange(ROW_COUNT))


def write_labelled(write, path):
    coded = CODED.assign(site=9 - CODED.site, smoker=2 - CODED.smoker)
    labels = {"site": {9 - index: site for index, site in enumerate(SITES)}, "smoker": {1: "Yes", 2: "No"}}
    write(coded, path, variable_value_labels=labels)


def write_parquet_directory(path):
    path.mkdir()
    (path / "_SUCCESS").touch()
    for index in range(20):
        TABLE[2 * index : 2 * index + 2].to_parquet(path / f"part.{index}.parquet", index=False)


def write_arff(path):
    header = (
        "% A comment\n@RELATION cohort\n@attribute age integer\n@attribute\t'lab'\tREAL\n"
        "@attribute site {Genève, 'St Gallen, Ost', Zürich}\n@attribute smoker {no,yes}\n@attribute died {0,1}\n"
        "@attribute seen date 'yyyy-MM-dd'\n@data\n"
    )
    rows = TABLE.assign(seen="2020-01-31").to_csv(index=False, header=False, na_rep="?", quotechar="'")
    path.write_text(header + rows)


WRITERS = {
    "t.arff": write_arff,
    "directory.parquet": write_parquet_directory,
    "t.csv.zip": lambda path: TABLE.to_csv(path, index=False),
    "t.csv.bz2": lambda path: TABLE.to_csv(path, index=False),
    "t.csv.xz": lambda path: TABLE.to_csv(path, index=False),
    "t.csv.gz": lambda path: TABLE.to_csv(path, index=False),
    "row_names.csv": lambda path: TABLE.to_csv(path, na_rep="NA"),
    "r_table.txt": lambda path: TABLE.to_csv(path, sep=" ", index_label=False, na_rep="NA"),
    "text.xls": lambda path: TABLE.to_csv(path, sep="\t", index=False, encoding="utf-16"),
    "t.parquet": lambda path: TABLE.astype({"site": "category"}).to_parquet(path),
    "t.sav": lambda path: write_labelled(pyreadstat.write_sav, path),
    "t.dta": lambda path: write_labelled(pyreadstat.write_dta, path),
    "t.xpt": lambda path: pyreadstat.write_xport(TABLE, path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_format_gives_expected_cohort(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert_expected_cohort(load_path(tmp_path / name))


def test_frame_gives_expected_cohort():
    assert_expected_cohort(load_path("unused", TABLE))
    assert_expected_cohort(load_path("unused", TABLE.astype(object).fillna("?")))
    assert_expected_cohort(load_path("unused", TABLE.assign(smoker=CODED.smoker.astype("boolean"))))


def test_workbook_selects_data_sheet(tmp_path):
    path = tmp_path / "t.xlsx"
    table = TABLE.assign(lab=TABLE.lab.round(3))
    with pd.ExcelWriter(path) as workbook:
        pd.DataFrame({"About": ["A registry"]}).to_excel(workbook, sheet_name="Cover", index=False)
        table.to_excel(workbook, sheet_name="All", index=False, startrow=3, startcol=1)
        workbook.sheets["All"]["A1"] = "Export of patients"
        table[:20].to_excel(workbook, sheet_name="Some", index=False, startrow=1)
    cohort = load_path(path)
    np.testing.assert_array_equal(cohort.values, load_path("unused", table).values)
    assert "data.sheet" in cohort.notes[0]
    assert len(load_path(path, sheet="some").outcome) == len(load_path(path, sheet=3).outcome) == 20
    with pytest.raises(InputError, match="Did you mean 'Some'"):
        load_path(path, sheet="Somme")


def test_spss_declared_missing_values_are_missing(tmp_path):
    pyreadstat.write_sav(TABLE.fillna({"age": 999}), tmp_path / "t.sav", missing_ranges={"age": [999]})
    assert_expected_cohort(load_path(tmp_path / "t.sav"))


def test_typed_file_is_read_across_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr("sweep.data.readers.typed.CHUNK_ROWS", 10)
    monkeypatch.setattr("sweep.data.readers.statistical.CHUNK_ROWS", 10)
    for name in ("t.sav", "t.dta", "t.xpt", "t.parquet"):
        WRITERS[name](tmp_path / name)
        assert_expected_cohort(load_path(tmp_path / name))


@settings(derandomize=True, deadline=None, max_examples=120, database=None)
@given(
    separator=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    missing_marker=st.sampled_from(["", "?", "NA", "."]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    title=st.sampled_from([[], [["Export, 2024; all"], []], [["Made:", "today", "", "", ""]]]),
    padding=st.sampled_from(["", " "]),
    has_empty_cells=st.booleans(),
)
def test_random_dialect_round_trips(
    tmp_path_factory, separator, decimal, encoding, line_end, missing_marker, quoting, title, padding, has_empty_cells
):
    def format_value(cell):
        text = missing_marker if pd.isna(cell) else cell if isinstance(cell, str) else repr(cell).replace(".", decimal)
        return padding + text + padding

    rows = [[format_value(cell) for cell in row] for row in [TABLE.columns, *TABLE.to_numpy().tolist()]]
    if has_empty_cells:
        rows = [[*row, ""] for row in rows]
        rows[7:7] = [[], [""] * 6]
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=line_end, quoting=quoting).writerows(title + rows)
    assert_expected_cohort(load_text(tmp_path_factory.mktemp("dialect"), text.getvalue().encode(encoding)))


def test_encoding_is_detected_beyond_first_block(tmp_path, monkeypatch):
    monkeypatch.setattr("sweep.data.readers.text.SCAN_BYTES", 256)
    text = "site,died\n" + "Bern,0\nBern,1\n" * 100 + "Zürich,1\n"
    assert load_text(tmp_path, text.encode("cp1252")).variables[0].levels == ("Bern", "Zürich")


def test_text_encoding_selects_code_page(tmp_path):
    text = "пол,died\nм,0\nж,1\nм,1\nж,0\n".encode("cp1251")
    assert load_text(tmp_path, text, text_encoding="cp1251").variables == (Variable("пол", ("ж", "м")),)


def test_headerless_file_requires_names(tmp_path):
    body = CODED.to_csv(index=False, header=False)
    np.testing.assert_array_equal(load_text(tmp_path, body, names=list(CODED)).values, VALUES)
    with pytest.raises(InputError, match="data.names"):
        load_text(tmp_path, body)
    with pytest.raises(InputError, match="2 names, but the table has 5 columns"):
        load_text(tmp_path, body, names=["age", "died"])


@pytest.mark.parametrize(("separator", "cell"), [("\t", "1,234"), (";", "1.234")])
def test_ambiguous_number_requires_decimal_mark(tmp_path, separator, cell):
    text = f"cost|died\n{cell}|0\n7|1\n9|0\n{cell}|1\n".replace("|", separator)
    with pytest.raises(InputError, match="data.decimal"):
        load_text(tmp_path, text)
    for decimal in ".,":
        assert load_text(tmp_path, text, decimal=decimal).values[0, 0] == (1.234 if decimal in cell else 1234)


def test_total_row_is_dropped(tmp_path):
    cohort = load_text(tmp_path, TEXT + "Total,3.5,,,20\n")
    assert_expected_cohort(cohort)
    assert "'Total'" in cohort.notes[0]


def test_code_list_beside_decimal_points_is_rejected(tmp_path):
    text = 'lab,vessels,died\n0.5,"1,2",0\n1.5,2,1\n1.5,3,0\n0.5,1,1\n'
    with pytest.raises(InputError, match="'vessels' .* data.categorical"):
        load_text(tmp_path, text)
    with pytest.raises(InputError, match="also '1,2'"):
        load_text(tmp_path, text, decimal=".")


def test_decimal_mark_is_inferred_from_other_cells(tmp_path):
    cohort = load_text(tmp_path, "cost;lab;died\n1.234;0,5;0\n7;1,234;1\n9;2;0\n1.500;0,5;1\n")
    assert cohort.values[:2].tolist() == [[1234, 0.5], [7, 1.234]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"\n \n", "empty"),
        (b"age,died\n", "no rows"),
        (b"age,died", "no rows"),
        (np.random.default_rng(0).bytes(3001), "binary"),
        (b"\0" * 1000, "binary"),
        (gzip.compress(TEXT.encode())[:-50], "truncated"),
        (TEXT[:-6], "Row 41 .* cells where the header has 5"),
        (TEXT + "1,2,3,4,5,6\n", "Row 42 .* 6 cells"),
        (TEXT.replace("lab", "AGE "), "Duplicate column name"),
        (TEXT + "inf,1,Zürich,no,1\n", "'age' contains an infinite value"),
        (",".join(f"c{index}" for index in range(10_001)), "limit is 10,000"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_invalid_file_is_rejected_with_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        load_text(tmp_path, content)


@pytest.mark.parametrize("name", ["t.parquet", "t.sav", "t.dta", "t.xlsx"])
def test_truncated_binary_file_is_rejected(tmp_path, name):
    path = tmp_path / name
    WRITERS.get(name, TABLE.to_excel)(path)
    path.write_bytes(path.read_bytes()[:-600])
    with pytest.raises(InputError, match="truncated"):
        load_path(path)


@pytest.mark.parametrize("limit", ["readers.text.MAX_FILE_BYTES", "table.MAX_CELLS"])
def test_limits_apply_to_decompressed_size(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(f"sweep.data.{limit}", 100)
    with pytest.raises(InputError, match="limit"):
        load_text(tmp_path, gzip.compress(TEXT.encode()))


def test_portable_file_ignores_text_encoding(tmp_path):
    pyreadstat.write_por(CODED.round(2).rename(columns=str.upper), tmp_path / "t.por")
    np.testing.assert_allclose(load_path(tmp_path / "t.por", text_encoding="cp1251").values, VALUES.round(2))


def test_archive_of_several_files_is_rejected(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        for name in ("a.csv", "b.csv", "__MACOSX/._a.csv"):
            archive.writestr(name, TEXT)
    with pytest.raises(InputError, match=r"2 files \(a.csv, b.csv\)"):
        load_path(tmp_path / "t.zip")


def test_invalid_arff_row_names_its_line(tmp_path):
    with pytest.raises(InputError, match="line 6"):
        load_text(tmp_path, "@relation r\n@attribute age real\n@attribute died {0,1}\n@data\n61,1\n62,2\n")


def test_partition_directories_become_columns(tmp_path):
    TABLE.to_parquet(tmp_path / "t", partition_cols=["site", "died"], index=False)
    cohort = load_path(tmp_path / "t")
    assert cohort.variables[-1] == Variable("site", SITES)
    assert (cohort.outcome.sum(), np.isnan(cohort.values[:, -1]).sum()) == (20, 1)


def test_directory_hash_covers_only_data_files(tmp_path):
    write_parquet_directory(tmp_path / "t")
    original_hash = hash_table(tmp_path / "t")
    (tmp_path / "t" / "_SUCCESS").unlink()
    assert hash_table(tmp_path / "t") == original_hash
    TABLE[:3].to_parquet(tmp_path / "t" / "part.19.parquet")
    assert hash_table(tmp_path / "t") != original_hash


@pytest.mark.parametrize("path", [r'"C:\Users\me\t.csv"', r'"data\table.csv"', r"'data\table.csv'"])
def test_windows_path_is_explained(tmp_path, path):
    (tmp_path / "study.toml").write_text(f'[data]\npath = {path}\noutcome = "died"\n')
    with pytest.raises(InputError, match="Windows path.* forward slashes"):
        load_cohort(read_study(tmp_path / "study.toml").data)
