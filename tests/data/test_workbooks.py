"""Hidden sheets, merged cells and percent formats."""

import zipfile

import numpy as np
import openpyxl
import pytest
import xlwt

from sweep.config.data import DataSettings
from sweep.data.cohort import Variable
from sweep.data.schema.matching import match_variable
from sweep.data.table import Table
from sweep.errors import InputError


def add_sheet(workbook, name, row_count, state="visible"):
    sheet = workbook.create_sheet(name)
    sheet.sheet_state = state
    sheet.append(["hospital", "lvef", "died"])
    for index in range(row_count):
        sheet.append([None, 40 + index, index % 2])
    return sheet


@pytest.fixture
def workbook():
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = "Cover"
    return workbook


@pytest.fixture
def read_workbook(workbook, tmp_path):
    def save_and_read(**options):
        workbook.save(tmp_path / "t.xlsx")
        return Table(tmp_path / "t.xlsx", DataSettings(path="", outcome="died", **options))

    return save_and_read


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_visible_sheet_is_preferred(workbook, read_workbook, state):
    add_sheet(workbook, "backup", 4, state)
    add_sheet(workbook, "patients", 10)
    table = read_workbook()
    assert table.row_count == 10
    assert "not 'backup' (hidden)" in table.source.notes[0]


def test_hidden_sheet_is_read_only_by_name(workbook, read_workbook):
    add_sheet(workbook, "backup", 4, "hidden")
    for options in ({}, {"sheet": 2}):
        with pytest.raises(InputError, match="hidden.*data.sheet"):
            read_workbook(**options)
    assert read_workbook(sheet="backup").row_count == 4


@pytest.mark.parametrize("options", [{}, {"header_row": 3}])
def test_merged_cells_fill_their_range(workbook, read_workbook, options):
    sheet = add_sheet(workbook, "patients", 6)
    sheet.move_range("A1:C7", rows=2, cols=1)
    sheet["B4"], sheet["B7"] = "North", "South"
    sheet.merge_cells("B4:B6")
    sheet.merge_cells("B7:B8")
    np.testing.assert_array_equal(read_workbook(**options).read_column("hospital", "").values, [0, 0, 0, 1, 1, np.nan])


def test_merged_header_rows_give_one_name_per_column(workbook, read_workbook):
    sheet = workbook.create_sheet("patients")
    for row in [["Export"], ["age", "pressure", None, "died"], [None, "systolic", "diastolic"], [61, 130, 80, 1]]:
        sheet.append(row)
    for cell_range in ("A1:D1", "A2:A3", "B2:C2", "D2:D3"):
        sheet.merge_cells(cell_range)
    table = read_workbook()
    assert (table.source.names, table.row_count) == (["age", "systolic", "diastolic", "died"], 1)


@pytest.mark.parametrize("number_format", ["0%", "0.0%"])
def test_mixed_percent_format_is_not_numeric(workbook, read_workbook, number_format):
    cell = add_sheet(workbook, "patients", 10)["B3"]
    cell.value, cell.number_format = 0.55, number_format
    table = read_workbook()
    assert "'lvef' holds numbers, but also '55%'" in table.read_column("lvef", "").problem
    assert match_variable(table.get_cells("lvef", ""), Variable("lvef", measured=True)).unmatched == {1: "55%"}


@pytest.mark.parametrize(("number_format", "values"), [("0%", [0.55, 0.6]), ('0"%"', [5, 60])])
def test_percent_format_on_one_scale_is_numeric(workbook, read_workbook, number_format, values):
    sheet = add_sheet(workbook, "patients", 2)
    sheet["B2"], sheet["B3"] = values
    sheet["B2"].number_format = number_format
    assert read_workbook().read_numbers("lvef", "").tolist() == values


def test_xls_styles_are_applied(tmp_path):
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("patients")
    for column, name in enumerate(["hospital", "lvef", "died"]):
        sheet.write(0, column, name)
    sheet.write_merge(1, 2, 0, 0, "North")
    sheet.write(1, 1, 60)
    sheet.write(2, 1, 0.55, xlwt.easyxf(num_format_str="0%"))
    workbook.save(tmp_path / "t.xls")
    table = Table(tmp_path / "t.xls", DataSettings(path="", outcome="died"))
    assert table.read_column("hospital", "").values.tolist() == [0, 0]
    assert "'55%'" in table.read_column("lvef", "").problem


def test_opendocument_styles_are_applied(tmp_path):
    def make_string(text, attributes=""):
        return f'<table:table-cell office:value-type="string" {attributes}><text:p>{text}</text:p></table:table-cell>'

    def make_number(value, value_type="float"):
        return f'<table:table-cell office:value-type="{value_type}" office:value="{value}"/>'

    rows = [
        make_string("hospital") + make_string("lvef") + make_string("died"),
        make_string("North", 'table:number-rows-spanned="2"') + make_number(60) + make_number(1),
        "<table:covered-table-cell/>" + make_number(0.55, "percentage") + make_number(0),
    ]
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    )
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="patients">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    table = Table(tmp_path / "t.ods", DataSettings(path="", outcome="died"))
    assert table.read_column("hospital", "").values.tolist() == [0, 0]
    assert "'55%'" in table.read_column("lvef", "").problem
