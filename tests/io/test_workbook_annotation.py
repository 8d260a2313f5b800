"""`--annotate` on workbooks: cells are added, and the rest of the package is preserved."""

import datetime
import io
import re
from pathlib import Path
from xml.etree import ElementTree

import openpyxl
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mnbcli
from mnbcli.io.output_columns import PREDICTION_COLUMNS
from tests.helpers import (
    SAMPLE_DATA_DIRECTORY,
    WORKBOOKS_DIRECTORY,
    load_samples,
    make_zip,
    write_file,
)
from tests.io.annotation_helpers import annotate_file, read_sheet_rows
from tests.io.xlsx_packages import (
    ROWS,
    SHEET_PART,
    annotate_and_verify,
    create_workbook,
    read_cells,
    read_parts,
    write_complex_workbook,
    write_workbook,
)

CELL_VALUES = st.none() | st.integers(0, 9) | st.text("ab <&>\n=_é", max_size=5)


def read_cell_elements(path):
    """Return the set of `<c>` elements of the first sheet, as bytes."""
    return set(re.findall(rb"<c .*?(?:/>|</c>)", read_parts(path)[SHEET_PART]))


def convert_to_strict_namespaces(name, content):
    """Return the part with the namespaces of Strict Open XML."""
    for schema in (b"spreadsheetml", b"officeDocument"):
        transitional_namespace = b"schemas.openxmlformats.org/%s/2006" % schema
        content = content.replace(transitional_namespace, b"purl.oclc.org/ooxml/" + schema)
    return name, content


def add_namespace_prefix(name, content):
    """Return the part with the prefix "x:" on every element, if it is the sheet."""
    if name == SHEET_PART:
        content = re.sub(rb"<(/?)(?=\w)", rb"<\1x:", content).replace(b"xmlns=", b"xmlns:x=")
    return name, content


def replace_path_separators(name, content):
    """Return the part with backslashes as the separators in its name."""
    return name.replace("/", "\\"), content


def remove_xl_directory(name, content):
    """Return the part with `xl/` removed from its name and from its references."""
    return name.removeprefix("xl/"), content.replace(b"xl/", b"")


def remove_cell_references(name, content):
    """Return the part without the optional `r` attributes of rows and cells."""
    return name, re.sub(rb' r="\w+"', b"", content)


@pytest.mark.parametrize("extension", ["xlsx", "xls", "ods"])
def test_annotate_preserves_the_sheets_and_values_of_each_format(cli, trained, extension):
    path = WORKBOOKS_DIRECTORY / f"formulas.{extension}"
    annotated = annotate_file(cli, path, output_path="out.xlsx")
    workbook = openpyxl.load_workbook("out.xlsx")
    assert workbook.sheetnames == ["Data", "Totals"]
    sheet = workbook["Data"]
    label_column = [cell.value for cell in sheet["H"]]
    assert label_column == [None, None, "mnb_label", "sports", "education", "news"]
    assert sheet["B4"].value == datetime.datetime(2026, 1, 4)
    if extension == "xlsx":
        assert (sheet["G4"].value, sheet["G4"].number_format) == ("=A4*1.5", "0.00")
        original_totals = openpyxl.load_workbook(path, data_only=True)["Totals"]
        annotated_totals = openpyxl.load_workbook("out.xlsx", data_only=True)["Totals"]
        assert list(annotated_totals.values) == list(original_totals.values)
    assert cli("predict", "out.xlsx").out == cli("predict", path).out
    reannotated = annotate_file(cli, write_file("b.xlsx", annotated))
    assert read_sheet_rows(reannotated) == read_sheet_rows(annotated)


def test_annotate_preserves_every_cell_element_and_part(cli, trained):
    path = write_complex_workbook("a.xlsx")
    annotated_path = annotate_and_verify(cli, path, "--sheet=Rows")
    assert read_cell_elements(path) < read_cell_elements(annotated_path)
    assert read_cells(annotated_path)["Rows", 1, 2] == "sports"


def test_annotate_leaves_a_blank_sheet_unchanged(cli, trained):
    with create_workbook("a.xlsx") as (workbook, _):
        workbook.add_worksheet("Blank")
    annotated_path = annotate_and_verify(cli, "a.xlsx", "--sheet=Blank")
    assert read_parts(annotated_path) == read_parts("a.xlsx")


@pytest.mark.parametrize(
    "column_settings",
    [("A:Z", 30), ("C:XFD", None, None, {"hidden": True})],
    ids=["wide", "hidden"],
)
def test_prediction_columns_are_visible_and_column_ranges_do_not_overlap(
    cli, trained, column_settings
):
    with create_workbook("a.xlsx") as (_, sheet):
        sheet.set_column(*column_settings)
    sheet_xml = read_parts(annotate_and_verify(cli, "a.xlsx"))[SHEET_PART]
    column_numbers = []
    for element in ElementTree.fromstring(sheet_xml).iterfind(".//{*}col"):
        first_column = int(element.get("min"))
        column_numbers.extend(range(first_column, int(element.get("max")) + 1))
        if 3 <= first_column <= 7:  # the prediction columns, C to G
            assert "hidden" not in element.attrib
    assert column_numbers == sorted(set(column_numbers))
    assert {3, 7, 26} <= set(column_numbers)


@pytest.mark.parametrize(("outside_cell", "first_new_column"), [("C2", 4), ("D1", 5), ("J2", 3)])
def test_annotate_extends_a_table_without_overwriting_cells(
    cli, trained, outside_cell, first_new_column
):
    with create_workbook("a.xlsx") as (_, sheet):
        sheet.add_table("A1:B3", {"columns": [{"header": name} for name in ROWS[0]]})
        if outside_cell == "C2":
            sheet.write_formula(outside_cell, '=""', None, "")
        else:
            sheet.write(outside_cell, "A note")
    annotated_sheet = openpyxl.load_workbook(annotate_and_verify(cli, "a.xlsx")).active
    (table,) = annotated_sheet.tables.values()
    header = [cell.value for cell in annotated_sheet[table.ref][0]]
    assert header == [column.name for column in table.tableColumns]
    assert annotated_sheet[outside_cell].value
    assert tuple(header[first_new_column - 1 :]) == PREDICTION_COLUMNS
    assert table.autoFilter.ref == table.ref


def test_annotate_extends_an_autofilter(cli, trained):
    with create_workbook("a.xlsx") as (_, sheet):
        sheet.autofilter("A1:B3")
    annotated_path = annotate_and_verify(cli, "a.xlsx")
    assert openpyxl.load_workbook(annotated_path).active.auto_filter.ref == "A1:G3"


@pytest.mark.parametrize(
    "transform_part",
    [
        convert_to_strict_namespaces,
        add_namespace_prefix,
        replace_path_separators,
        remove_xl_directory,
        remove_cell_references,
    ],
)
def test_annotate_supports_package_variants(cli, trained, transform_part):
    parts = read_parts(write_workbook("a.xlsx"))
    transformed_parts = dict(transform_part(name, content) for name, content in parts.items())
    path = write_file("b.xlsx", make_zip(transformed_parts))
    assert read_cells(annotate_and_verify(cli, path))["Rows", 2, 2] == "education"


def test_macros_are_preserved_only_in_xlsm_output(cli, trained):
    with create_workbook("a.xlsm") as (workbook, _):
        workbook.add_vba_project(io.BytesIO(b"macros"), is_stream=True)
    assert read_parts(annotate_and_verify(cli, "a.xlsm"))["xl/vbaProject.bin"] == b"macros"

    assert ".xlsm to keep them" in cli("predict", "a.xlsm", "--annotate", "-o", "plain.xlsx").err
    assert not re.search(rb"vbaProject|macroEnabled", b"".join(read_parts("plain.xlsx").values()))

    cli("predict", SAMPLE_DATA_DIRECTORY / "unseen.csv", "--annotate", "-o", "new.xlsm", status=2)


def test_only_writes_the_selected_rows_below_a_frozen_bold_header(cli):
    path = SAMPLE_DATA_DIRECTORY / "tickets.xlsx"
    cli("train", path)
    annotate_file(cli, path, "--sheet=New", "--only=delivery")
    sheet = openpyxl.load_workbook("out.xlsx")["New"]
    assert [row[0] for row in sheet.values] == ["Ticket ID", 1044, 1047]
    assert sheet.freeze_panes == "A2"
    assert sheet["I1"].font.b is True


def test_only_warns_that_it_copies_only_cell_values(cli, trained):
    path = write_complex_workbook("a.xlsx")
    result = cli("predict", path, "--sheet=Rows", "--annotate", "--only=education", "-o", "b.xlsx")
    assert "only cell values" in result.err
    assert not any("comment" in name for name in read_parts("b.xlsx"))
    assert read_cells("b.xlsx")["Rows", 1, 0] == 2


def test_cell_types_are_preserved_in_xlsx_parquet_and_json_output(cli, trained):
    date = datetime.date(2026, 1, 4)
    timestamp = datetime.datetime(2026, 1, 4, 9, 30)
    header = ["n", "text", "day", "time", "flag", "code"]
    values = [1.5, "team", date, timestamp, True, "007"]
    with create_workbook("a.xlsx", [header, values]) as (workbook, sheet):
        sheet.write("C2", date, workbook.add_format({"num_format": "yyyy-mm-dd"}))
        sheet.write("D2", timestamp, workbook.add_format({"num_format": "yyyy-mm-dd hh:mm"}))
    keep_options = [f"--keep={name}" for name in header]

    cli("predict", "a.xlsx", "--brief", *keep_options, "-o", "b.xlsx")
    cells = read_cells("b.xlsx")
    # The passthrough columns are E to J. Column H must fit the 19 characters of a timestamp.
    assert [cells["mnbcli", 1, column_index] for column_index in range(4, 10)] == values
    assert openpyxl.load_workbook("b.xlsx").active.column_dimensions["H"].width > 19

    cli("predict", "a.xlsx", "--annotate", "-o", "b.parquet")
    parquet_row = pq.read_table("b.parquet").to_pylist()[0]
    assert list(parquet_row.values())[:6] == values

    (record,) = cli("predict", "a.xlsx", *keep_options, "--format=jsonl").objects
    assert list(record["kept"].values()) == [1.5, "team", str(date), str(timestamp), True, "007"]


@settings(max_examples=15)
@given(st.lists(st.lists(CELL_VALUES, max_size=4), max_size=5), st.booleans())
def test_annotate_adds_predictions_to_every_non_empty_row(cli, trained, value_rows, has_header):
    rows = [["team", *values] if values else [] for values in value_rows]
    # The leading space prevents XlsxWriter from storing a value as a formula.
    rows = [[f" {value}" if value else value for value in row] for row in rows]
    if has_header:
        first_row = ["text", "b", "c", "d", "e"]
        options = []
    else:
        first_row = ["school", 1, 2, 3, 4]
        options = ["--no-input-header", "--text-column=1"]
    path = write_workbook("a.xlsx", [first_row, *rows])
    cells = read_cells(annotate_and_verify(cli, path, *options))
    status_column_index = 7
    for row_index, row in enumerate(rows, start=1):
        if row:
            assert ("Rows", row_index, status_column_index) in cells


def test_audit_annotates_a_mislabelled_row(cli):
    samples = load_samples()
    text, true_label = samples[0]
    wrong_label = next(label for _, label in samples if label != true_label)
    path = write_workbook("a.xlsx", [["text", "label"], (text, wrong_label), *samples[1:]])
    cli("audit", path, "--annotate", "-o", "b.xlsx")
    header, mislabelled_row, *other_rows = openpyxl.load_workbook("b.xlsx").active.values
    assert header[2:] == ("mnb_suggested", "mnb_chance")
    assert mislabelled_row[2] == true_label
    assert mislabelled_row[3] < 0.5
    assert sum(row[3] < 0.5 for row in other_rows) < 3
    cli("train", "b.xlsx")


def test_api_annotate_matches_the_command(cli, trained):
    path = write_workbook("a.xlsx")
    mnbcli.annotate(mnbcli.load("model.joblib"), Path(path), "b.xlsx")
    assert read_parts("b.xlsx") == read_parts(annotate_and_verify(cli, path))
