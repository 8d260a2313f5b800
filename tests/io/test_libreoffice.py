"""Annotated files as LibreOffice loads them."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.helpers import make_csv, write_file
from tests.io.xlsx_packages import annotate_and_verify, write_complex_workbook

pytestmark = pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")


def convert_to_csv(paths):
    """Load each of `paths` in LibreOffice, and return its displayed values as CSV text."""
    output_directory = Path("converted")
    profile_option = f"-env:UserInstallation={Path('profile').absolute().as_uri()}"
    command = ["soffice", profile_option, "--headless", "--convert-to", "csv"]
    subprocess.run(
        [*command, "--outdir", output_directory, *paths], check=True, capture_output=True
    )
    output_paths = (output_directory / f"{Path(path).stem}.csv" for path in paths)
    return [path.read_text(errors="replace") for path in output_paths]


def test_libreoffice_loads_annotated_files_and_evaluates_no_csv_cell(cli, trained):
    workbook_path = annotate_and_verify(cli, write_complex_workbook("a.xlsx"), "--sheet=Rows")
    formulas = ["=1+1", "@SUM(1;1)", "-2+4", "+1+1"]
    texts = ["@name", "-Kx9_a", "- one"]
    amount = "-$5.00"  # LibreOffice may reformat it as a number.
    rows = [("team", cell) for cell in [*formulas, *texts, amount]]
    write_file("a.csv", make_csv(rows, header=("text", "note")))
    cli("predict", "a.csv", "--annotate", "-o", "b.csv")
    converted_workbook, converted_table = convert_to_csv([workbook_path, "b.csv"])
    assert "the team won the match,sports" in converted_workbook
    assert all(cell in converted_table for cell in formulas + texts)
    assert converted_table.count("'") == len(formulas)


def test_libreoffice_loads_annotated_workbooks_of_other_programs(cli, trained, corpora):
    options = "--no-input-header", "--text-column=1", "--sheet=1"
    annotated_paths = []
    for path in sorted((corpora / "workbooks").iterdir()):
        annotated_path = annotate_and_verify(cli, path, *options)
        annotated_paths.append(annotated_path.rename(path.name))
    assert len(convert_to_csv(annotated_paths)) == len(annotated_paths) > 20
