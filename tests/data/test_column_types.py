"""Codes, categorical dtypes, durations, dates, labels and metadata rows keep their meaning."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from sweep.config.data import DataSettings
from sweep.data.cohort import Variable
from sweep.data.readers.dates import get_date_encoding
from sweep.data.schema.matching import match_variable
from sweep.data.table import Table


def read_table(table, **options):
    return Table(table, DataSettings(path="", outcome="died", **options))


@pytest.fixture
def read_csv(tmp_path):
    def write_and_read(cells, **options):
        pd.DataFrame({"x": cells, "died": 0}).to_csv(tmp_path / "t.csv", index=False)
        return read_table(tmp_path / "t.csv", **options)

    return write_and_read


@pytest.mark.parametrize("options", [{}, {"categorical": ["x"]}])
def test_zero_padded_codes_are_distinct_levels(read_csv, options):
    column = read_csv(["0331", "331", "0451", "451", "3615"] * 2, **options).read_column("x", "")
    assert column.levels == ("0331", "331", "0451", "451", "3615")
    assert [column.encode_constant(code) for code in ("0331", 331, "00331")] == [0, 1, None]


def test_numeric_spellings_are_one_level(read_csv):
    assert read_csv(["1", "1.0", "2"], categorical=["x"]).read_column("x", "").levels == ("1", "2")


def test_fixed_width_numbers_stay_numeric(read_csv):
    assert read_csv(["007", "061", "102"] * 2).read_column("x", "").kind == "number"


@pytest.mark.parametrize(
    ("levels", "cells", "expected"),
    [
        (("0331", "331"), ["331", "0331"], [1, 0]),
        (("007", "012"), ["12", "7"], [1, 0]),
        (("7", "12"), ["012", "007"], [1, 0]),
        (("0331", "451"), ["0331", "331"], [0, np.nan]),
    ],
)
def test_padding_is_ignored_in_prediction_only_if_unambiguous(read_csv, levels, cells, expected):
    matched = match_variable(read_csv(cells).get_cells("x", ""), Variable("x", levels))
    np.testing.assert_array_equal(matched.values, expected)


@pytest.mark.parametrize(
    "cells", [["10", "1,2", "2,10", "4,10", "1", "2"], ["1", "2", "1,2"], ["3,1", "1", "3", "1,3"]]
)
def test_multi_select_is_not_a_number(read_csv, cells):
    assert "data.categorical" in read_csv(cells * 3).read_column("x", "").problem
    assert set(read_csv(cells, categorical=["x"]).read_column("x", "").levels) == set(cells)


@pytest.mark.parametrize("step", [0.01, 0.1, 0.5])
def test_decimal_commas_are_not_multi_select(read_csv, step):
    random = np.random.default_rng(0)
    for mean in (1, 4, 12, 60):
        values = np.round(np.round(mean * random.lognormal(0, 0.3, 60) / step) * step, 2)
        column = read_csv([f"{value:g}".replace(".", ",") for value in values]).read_column("x", "")
        np.testing.assert_array_equal(column.values, values)


def test_checked_equals_one(read_csv):
    assert read_csv(["Checked", "Unchecked"]).read_column("x", "").values.tolist() == [1, 0]


@pytest.mark.parametrize("codes", [[12, 40, 7], ["12", "40", "7"]])
def test_categorical_dtype_is_a_category(tmp_path, codes):
    frame = pd.DataFrame({"ward": codes, "died": [0, 1, 0]}).astype("category")
    frame.to_parquet(tmp_path / "t.parquet")
    for table in map(read_table, [frame, tmp_path / "t.parquet"]):
        assert table.read_column("ward", "").levels == ("7", "12", "40")
        assert table.read_column("died", "").kind == "number"


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_durations_are_days_in_every_unit(tmp_path, unit):
    frame = pd.DataFrame({"wait": pd.to_timedelta([36, None, -6], unit="h").as_unit(unit), "died": 0})
    frame.to_parquet(tmp_path / "t.parquet")
    for table in map(read_table, [frame, tmp_path / "t.parquet"]):
        np.testing.assert_array_equal(table.read_numbers("wait", ""), [1.5, np.nan, -0.25])


@pytest.mark.parametrize(
    ("file_format", "display_format", "number", "expected"),
    [
        ("xport", "MMYY7.", 22235, "2020-11-16"),
        ("xport", "YYQ6.", 22235, "2020-11-16"),
        ("xport", "DTMONYY7.", 22235 * 86400 + 60, "2020-11-16 00:01:00"),
        ("xport", "MMSS5.", 90, "00:01:30"),
        ("dta", "%tdDD/NN/CCYY", 22235, "2020-11-16"),
        ("dta", "%tcDDmonCCYY", 22235 * 86400e3, "2020-11-16"),
        ("dta", "%tw", 60 * 52 + 1, "2020-01-08"),
        ("dta", "%tm", 730, "2020-11-01"),
        ("dta", "%-tq", 243, "2020-10-01"),
        ("dta", "%th", 121, "2020-07-01"),
        ("dta", "%ty", 2020, "2020-01-01"),
        ("dta", "%tbnyse", 17, "17"),
        ("sav", "MOYR8", 13_824_864_000, "2020-11-16"),
        ("sav", "QYR8", 13_824_864_000, "2020-11-16"),
    ],
)
def test_date_formats_are_dates(tmp_path, file_format, display_format, number, expected):
    frame = pd.DataFrame({"seen": [number, np.nan], "died": 0})
    getattr(pyreadstat, f"write_{file_format}")(frame, tmp_path / "t", variable_format={"seen": display_format})
    column = read_table(tmp_path / "t").read_column("seen", "")
    assert (column.kind, column.levels) == ("date", (expected,))


@pytest.mark.parametrize(
    ("file_format", "display_format"),
    [("xport", "BEST12."), ("xport", "DAYSFMT."), ("xport", "DOLLAR8.2"), ("dta", "%9.0g"), ("sav", "DOT8")],
)
def test_other_formats_are_not_dates(file_format, display_format):
    assert get_date_encoding(display_format, file_format) is None


def test_out_of_range_date_is_missing(tmp_path):
    frame = pd.DataFrame({"seen": [13_824_864_000, 6.4e11, -1e300], "died": 0})
    pyreadstat.write_sav(frame, tmp_path / "t.sav", variable_format={"seen": "DATETIME20"})
    assert read_table(tmp_path / "t.sav").read_column("seen", "").is_missing.tolist() == [False, True, True]


@pytest.mark.parametrize("file_format", ["sav", "dta", "xport"])
def test_variable_labels_are_exposed(tmp_path, file_format):
    write = getattr(pyreadstat, f"write_{file_format}")
    write(pd.DataFrame({"ef": [55], "died": 0}), tmp_path / "t", column_labels={"ef": "Ejection fraction"})
    table = read_table(tmp_path / "t")
    assert table.read_column("ef", "").label == table.source.get_variable_label("EF") == "Ejection fraction"
    assert table.source.get_variable_label("died") == ""


def test_sas_catalog_uses_text_encoding(tmp_path, monkeypatch):
    # No library writes SAS data sets or catalogs, so their readers are mocked.
    frame = pd.DataFrame({"sex": [1.0, 2.0], "died": 0})
    pyreadstat.write_xport(frame, tmp_path / "t.xpt", variable_format={"sex": "SEX"})
    for name in ("t.sas7bdat", "t.sas7bcat"):
        (tmp_path / name).write_text("placeholder")

    def read_data(path, **options):
        frame, metadata = pyreadstat.read_xport(tmp_path / "t.xpt", **options)
        metadata.variable_to_label = {"sex": "SEX"}
        return frame, metadata

    def read_catalog(path, encoding=None):
        labels = {1: b"\xec".decode(encoding or "utf-8"), 2: b"\xe6".decode(encoding or "utf-8")}
        return None, SimpleNamespace(value_labels={"SEX": labels})

    monkeypatch.setattr(pyreadstat, "read_sas7bdat", read_data)
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", read_catalog)
    assert read_table(tmp_path / "t.sas7bdat", text_encoding="cp1251").read_column("sex", "").levels == ("ж", "м")


DATA_ROWS = "".join(f"{50 + index},{'FM'[index % 2]},1.{index},{index % 2}\n" for index in range(12))
LABEL_ROW = "How old are you?,Your sex,Last creatinine,Did the patient die?\n"
QUALTRICS_ROW = ",".join(f'"{{""ImportId"":""QID{index}""}}"' for index in range(4)) + "\n"


@pytest.mark.parametrize(
    "rows", [LABEL_ROW, LABEL_ROW + QUALTRICS_ROW, "years,,,\n", LABEL_ROW + "years,-,10^9/L,0/1\n", "(y),,mg/dL,\n\n"]
)
def test_metadata_rows_are_not_data(tmp_path, rows):
    (tmp_path / "t.csv").write_text("age,sex,creatinine,died\n" + rows + DATA_ROWS)
    table = read_table(tmp_path / "t.csv")
    assert table.read_numbers("age", "").tolist() == list(range(50, 62))
    assert "labels or units" in table.notes[0]


@pytest.mark.parametrize("row", ["unknown,F,not done,", "unknown,,not done,1", "NA,,?,", ">89,,<0.1,", "x,,x,no"])
def test_first_row_with_strings_is_data(tmp_path, row):
    (tmp_path / "t.csv").write_text(f"age,sex,creatinine,died\n{row}\n{DATA_ROWS}")
    assert read_table(tmp_path / "t.csv").row_count == 13


def test_repeated_header_is_not_data(tmp_path):
    (tmp_path / "t.csv").write_text(f"\ufeffage,sex,creatinine,died\n{DATA_ROWS}" * 2)
    assert read_table(tmp_path / "t.csv").read_numbers("age", "").tolist() == [*range(50, 62)] * 2


def test_multi_select_without_single_codes_is_not_a_number(tmp_path):
    frame = pd.DataFrame({"x": ["1,2", "1,3", "2,3", "2,4"], "creatinine": [0.9, 1.15, 2.0, 1.3], "died": 0})
    frame.to_csv(tmp_path / "t.csv", index=False)
    assert "data.categorical" in read_table(tmp_path / "t.csv").read_column("x", "").problem
