"""Functions that build and inspect xlsx packages for the workbook annotation tests."""

import re
import zipfile
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import xlsxwriter
from python_calamine import CalamineWorkbook

SHEET_PART = "xl/worksheets/sheet1.xml"
ROWS = [["id", "text"], [1, "the team won the match"], [2, "the school has a new teacher"]]


@contextmanager
def create_workbook(path, rows=ROWS):
    """Yield an XlsxWriter workbook and its sheet "Rows", which holds `rows`. Save it on exit."""
    with xlsxwriter.Workbook(path) as workbook:
        sheet = workbook.add_worksheet("Rows")
        for row_index, row in enumerate(rows):
            sheet.write_row(row_index, 0, row)
        yield workbook, sheet


def write_workbook(path, rows=ROWS):
    """Write a workbook that contains only `rows`, and return `path`."""
    with create_workbook(path, rows):
        return path


def write_complex_workbook(path):
    """Write a workbook with unusual cells, drawings, a comment and two sheets. Return `path`."""
    with create_workbook(path) as (workbook, sheet):
        bold = workbook.add_format({"bold": True})
        date_format = workbook.add_format({"num_format": "yyyy-mm-dd"})
        italic = workbook.add_format({"italic": True})
        sheet.write_rich_string("B4", bold, "new", " ", italic, "school")
        sheet.write_row("A5", [1234567890123456789, "   "])
        sheet.write("A6", 20260104, date_format)  # out of range for a date
        sheet.write_row("A7", ["_x000D_", "team"])
        sheet.write_formula("A8", "=1+1", None, "")
        sheet.insert_checkbox("A9", True)
        chart = workbook.add_chart({"type": "bar"})
        chart.add_series({"values": "=Rows!$A$2:$A$3"})
        sheet.insert_chart("L2", chart)
        sheet.insert_textbox("L20", "A note")
        sheet.write_comment("B2", "A comment")
        workbook.add_worksheet("Other").write_dynamic_array_formula("A1", "=UNIQUE(Rows!A2:A3)")
    return path


def read_parts(path):
    """Return {part name: bytes} for the package at `path`."""
    with zipfile.ZipFile(path) as package:
        return {name.replace("\\", "/"): package.read(name) for name in package.namelist()}


def read_cells(path):
    """Return {(sheet name, row index, column index): value} for the non-empty cells."""
    cells = {}
    with CalamineWorkbook.from_path(path) as workbook:
        for sheet_name in workbook.sheet_names:
            sheet = workbook.get_sheet_by_name(sheet_name, load_merged_cells=False)
            for row_index, row in enumerate(sheet.to_python(skip_empty_area=False)):
                for column_index, value in enumerate(row):
                    if value != "":
                        cells[sheet_name, row_index, column_index] = value
    return cells


def annotate_and_verify(cli, path, *options):
    """Annotate the workbook at `path`, and return the path of the output.

    Assert that annotation is idempotent, preserves every cell, and modifies at most two parts,
    which are sheets or tables and remain well-formed XML.
    """
    extension = Path(path).suffix
    annotated_path = Path(f"annotated{extension}")
    reannotated_path = Path(f"reannotated{extension}")
    cli("predict", path, "--annotate", "-o", annotated_path, *options)
    cli("predict", annotated_path, "--annotate", "-o", reannotated_path, *options)
    original_parts = read_parts(path)
    annotated_parts = read_parts(annotated_path)
    assert list(annotated_parts) == list(original_parts)
    assert read_parts(reannotated_path) == annotated_parts
    assert read_cells(path).items() <= read_cells(annotated_path).items()
    modified_names = [
        name for name, content in original_parts.items() if content != annotated_parts[name]
    ]
    assert len(modified_names) <= 2
    for name in modified_names:
        assert re.search(r"(sheet|table)\w*\.xml$", name, re.IGNORECASE)
        ElementTree.fromstring(annotated_parts[name])
    return annotated_path
