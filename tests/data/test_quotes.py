"""Unclosed quotes are rejected with their line number; valid quoting is read."""

import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sweep.config.data import DataSettings
from sweep.data.table import Table
from sweep.errors import InputError

HEADER = ["site", "age", "note", "died", "remark"]


def make_rows(row_count=300):
    return [HEADER, *(["north", str(30 + index % 50), "none", str(index % 2), "ok"] for index in range(row_count))]


def read_text(directory, text, **options):
    path = directory / "table.csv"
    path.write_text(text, newline="")
    return Table(path, DataSettings(path="", outcome="died", **options))


def join_rows(rows, separator=",", line_end="\n"):
    return "".join(separator.join(row) + line_end for row in rows)


@pytest.fixture(params=["in_sample", "beyond_sample"])
def sample_size(request, monkeypatch):
    if request.param == "beyond_sample":
        monkeypatch.setattr("sweep.data.readers.text.SAMPLE_CHARACTERS", 300)
        monkeypatch.setattr("sweep.data.readers.delimited.BLOCK_BYTES", 1024)


@pytest.mark.parametrize(("separator", "line_end"), [(",", "\n"), (";", "\r\n"), ("\t", "\r")])
@pytest.mark.parametrize("column", [0, 2, 4])
@pytest.mark.parametrize("next_row_cell", ["ok", "5'10\"", '"', '"quoted"'])
def test_unclosed_quote_names_its_line(tmp_path, sample_size, separator, line_end, column, next_row_cell):
    rows = make_rows()
    rows[250][column], rows[251][column] = '"dizzy on standing', next_row_cell
    with pytest.raises(InputError, match="line 251 .* data.quote"):
        read_text(tmp_path, join_rows(rows, separator, line_end))


def test_unclosed_quote_in_header_names_line_one(tmp_path):
    with pytest.raises(InputError, match="line 1 "):
        read_text(tmp_path, '"' + join_rows(make_rows()))


def test_unclosed_quote_is_found_after_valid_line_breaks(tmp_path, sample_size):
    rows = make_rows()
    rows[100][2], rows[250][4] = '"two\nlines"', '"dizzy'
    with pytest.raises(InputError, match="line 252 "):
        read_text(tmp_path, join_rows(rows))


def test_quote_none_reads_every_row(tmp_path):
    rows = make_rows()
    rows[60][4] = '"dizzy'
    assert read_text(tmp_path, join_rows(rows), quote="none").row_count == 300


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.lists(st.lists(st.sampled_from(["fell", ", ", '"', "\n", "\r\n", "'"]), max_size=8), min_size=3, max_size=3))
def test_quoted_free_text_round_trips(tmp_path_factory, fragments):
    rows = make_rows(20)
    for column, words in zip([0, 2, 4], fragments, strict=True):
        rows[10][column] = "x" + "".join(words)
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    table = read_text(tmp_path_factory.mktemp("quoted"), text.getvalue())
    assert table.get_cells("note", "").array.to_pylist() == [row[2] for row in rows[1:]]


@pytest.mark.parametrize("site", ["St Gallen", "St Gallen, Ost"])
def test_single_quotes_are_removed(tmp_path, site):
    table = read_text(tmp_path, "'site',died\n" + f"'{site}','dead'\n'Bern','alive'\n'Bern','dead'\n")
    assert table.read_column("site", "").levels == ("Bern", site)
    outcome = table.read_column("died", "")
    np.testing.assert_array_equal(outcome.values == outcome.encode_constant("dead"), [True, False, True])


def test_leading_apostrophe_is_text(tmp_path):
    table = read_text(tmp_path, "site,died\n's Hertogenbosch,1\nL'Aquila,0\nBern,0\n")
    assert table.read_column("site", "").levels == ("'s Hertogenbosch", "Bern", "L'Aquila")
