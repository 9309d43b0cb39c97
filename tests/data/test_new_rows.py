"""New tables are read as the variables of a trained model."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from sweep.config.data import DataSettings, ReadSettings
from sweep.data.cohort import Variable
from sweep.data.loading import load_cohort
from sweep.data.new_rows import NewRowReader
from sweep.data.validation_table import ValidationTable
from sweep.errors import InputError

NAN = np.nan
AGE, SEX = Variable("age", measured=True), Variable("sex", ("Female", "Male"))
VARIABLES = (AGE, SEX, Variable("smoker"))


def read_chunks(path, variables, **options):
    return list(NewRowReader(path, variables, ReadSettings(**options), "id").read_chunks())


def stack_values(*chunks):
    return np.vstack([np.column_stack([column.values for column in chunk.columns]) for chunk in chunks])


@pytest.fixture
def read_text(tmp_path):
    def write_and_read(text, variables=VARIABLES, **options):
        (tmp_path / "new.csv").write_text(text)
        return read_chunks(tmp_path / "new.csv", variables, **options)

    return write_and_read


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("Smoker,note, SEX ,age\nY,x,male,61.5", [[61.5, 1, 1]]),
        ("age;sex;smoker\n61,5;Female;FALSE\n", [[61.5, 0, 0]]),
        ("age,sex,smoker\n,,\n", [[NAN, NAN, NAN]]),
        ("age,sex,smoker\n1,,0\n,,\n\n2,NA,yes\n", [[1, NAN, 0], [NAN, NAN, NAN], [2, NAN, 1]]),
        ("id,age,sex,smoker\n7,,,\n,,,\n", [[NAN, NAN, NAN]]),
    ],
)
def test_reader_matches_other_spellings(read_text, text, values):
    (chunk,) = read_text(text)
    np.testing.assert_array_equal(stack_values(chunk), values)
    assert not any(column.unmatched for column in chunk.columns)


@pytest.mark.parametrize(
    ("text", "values"),
    [("age\n61\n", [61]), ("age\n61,5\n", [61.5]), ('age\n1\n\n""\n2\n', [1, NAN, NAN, 2]), ("age\n\n", [NAN])],
)
def test_reader_keeps_empty_lines_of_single_column(read_text, text, values):
    np.testing.assert_array_equal(stack_values(*read_text(text, [AGE]))[:, 0], values)


def test_reader_keeps_identifiers_as_typed(read_text):
    assert read_text("id,age\n007,1\n1.50,2\nNA,3\n", [AGE])[0].identifiers == ["007", "1.50", "NA"]


def test_reader_separates_unmatched_from_missing_cells(read_text):
    (chunk,) = read_text("age,sex\n-99,other\n<18,\nyes,male\n", [AGE, SEX], missing=[-99])
    assert [column.unmatched for column in chunk.columns] == [{1: "<18", 2: "yes"}, {0: "other"}]
    np.testing.assert_array_equal(stack_values(chunk), [[NAN, NAN], [NAN, NAN], [NAN, 1]])


def test_reader_keeps_row_order_across_chunks(read_text, monkeypatch):
    monkeypatch.setattr("sweep.data.readers.delimited.BLOCK_BYTES", 256)
    chunks = read_text("age\n" + "".join(f"{age}\n" for age in range(1000)), [AGE])
    assert len(chunks) > 5
    np.testing.assert_array_equal(stack_values(*chunks)[:, 0], np.arange(1000))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("age,sex\n1,male\n", "lacks .*'smoker'"),
        ("age,sex,smoker\n", "no rows"),
    ],
)
def test_reader_rejects_unusable_table(read_text, text, cause):
    with pytest.raises(InputError, match=cause):
        read_text(text)


@pytest.fixture
def labeled_cohort(tmp_path):
    frame = pd.DataFrame({"sex": [1, 2] * 4, "smoker": [1, 1, 2, 2] * 2, "died": [0] * 4 + [1] * 4})
    labels = {"sex": {1: "male", 2: "female"}, "smoker": {1: "no", 2: "yes"}}
    pyreadstat.write_sav(frame, tmp_path / "labeled.sav", variable_value_labels=labels)
    return load_cohort(DataSettings(path=str(tmp_path / "labeled.sav"), outcome="died"))


def test_labeled_variable_accepts_codes_or_labels(read_text, labeled_cohort):
    chunks = read_text("sex,smoker\n1,1\nMale,N\n2.0,2\nfemale,true\n", labeled_cohort.variables)
    assert stack_values(*chunks).tolist() == [[1, 0], [1, 0], [0, 1], [0, 1]]


def test_labeled_variable_rejects_conflicting_codes(read_text, labeled_cohort):
    with pytest.raises(InputError, match="1 = no, 2 = yes"):
        read_text("sex,smoker\n1,0\n", labeled_cohort.variables)


def test_labeled_file_is_read_by_variable_type(labeled_cohort, tmp_path):
    path = tmp_path / "labeled.sav"
    for variables in (labeled_cohort.variables, VARIABLES[1:]):
        np.testing.assert_array_equal(stack_values(*read_chunks(path, variables)), labeled_cohort.values)
    assert stack_values(*read_chunks(path, [Variable("smoker", measured=True)]))[:, 0].tolist() == [1, 1, 2, 2] * 2


def test_validation_table_applies_keys_whose_columns_it_has():
    frame = pd.DataFrame({"age": [10, 50, 60, 70], "end": ["dead", "dead", "home", None]})
    data = DataSettings(
        path="",
        outcome="end",
        positive=["dead", "hospice"],
        rows="age >= 18",
        holdout="year > 2020",
        exclude=["cost"],
        scores=["-age", "apache"],
    )
    table = ValidationTable(frame, [AGE], data)
    cohort = table.build_cohort(table.read_variable(AGE).values[:, None], np.ones(2, bool), None)
    assert cohort.values.tolist() == [[50], [60]]
    assert (cohort.outcome.tolist(), cohort.source.tolist()) == ([1, 0], [1, 2])
    assert cohort.scores["age"].tolist() == [-50, -60]
    assert "'apache'" in cohort.notes[0]
