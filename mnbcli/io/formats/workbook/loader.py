"""Validation of a workbook file, and loading of its worksheets in a subprocess."""

import io
import os
import pickle
import re
import sys
import zlib
from contextlib import suppress
from typing import Any
lazy import subprocess
lazy from zipfile import ZipFile

from mnbcli.io import archives
from mnbcli.io.errors import make_corrupt_file_error, make_password_protected_error
from mnbcli.io.formats.workbook import sheet_reader_process
from mnbcli.io.paths import OLE_MAGIC, ZIP_MAGIC
from mnbcli.utils import limits
from mnbcli.utils.errors import MnbError
from mnbcli.utils.message_format import format_option

SAVE_AS_CSV_HINT = "Save the sheet as CSV, which has no size limit."
_CALAMINE_SIZE_ERROR = "Cell limit exceeded"
# A ZIP member in the directory `xl`, or a workbook part in any directory.
_WORKBOOK_MEMBER_NAME = re.compile(r"^/?xl[/\\]|workbook\d*\.(?:xml|bin)$", re.IGNORECASE)
_ODS_MEDIA_TYPE = b"application/vnd.oasis.opendocument.spreadsheet"
_MARKUP_SNIFF_BYTES = 100


def load_sheets(
    data: bytes, source_name: str, mode: str, requested_sheet: str | None = None
) -> dict[str, Any]:
    """Return the worksheets of the workbook `data` by name.

    `mode` is `TEXT_MODE` or `CELL_MODE` of `sheet_reader_process`. A worksheet that is not read is
    None. Raises MnbError if the workbook is invalid or exceeds the memory limit.
    """
    archive = _open_archive(data, source_name)
    max_memory_bytes = limits.MAX_WORKBOOK_MEMORY_BYTES
    command = [sys.executable, "-P", sheet_reader_process.__file__, str(max_memory_bytes), mode]
    if requested_sheet is not None:
        command.append(requested_sheet)
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
    ) as process:
        assert process.stdin and process.stdout
        try:
            with suppress(BrokenPipeError), process.stdin:
                process.stdin.write(data)
            # This runs while the subprocess parses.
            if archive is not None:
                _verify_checksums(archive, source_name)
            result = pickle.load(process.stdout)
        except EOFError, pickle.UnpicklingError:
            # The subprocess aborted, as it does when an allocation fails.
            result = _CALAMINE_SIZE_ERROR
        finally:
            process.kill()
    if isinstance(result, dict):
        return result
    raise _make_load_error(source_name, result, is_zip=archive is not None)


def _make_load_error(source_name: str, reason: str, is_zip: bool) -> MnbError:
    """Return the error for a failure of the subprocess, whose message is `reason`."""
    if _CALAMINE_SIZE_ERROR in reason:
        megabytes = limits.MAX_WORKBOOK_MEMORY_BYTES >> 20
        return MnbError(
            f"{source_name} is corrupt, or opening it exceeds the memory limit of "
            f"{megabytes:,} MB.",
            f"Pass {format_option('sheet')} to read one sheet, clear cells far from the table, or "
            "save it as CSV.",
        )
    if is_zip:
        return make_corrupt_file_error(source_name, "xlsx or ods", reason)
    return MnbError(
        f"{source_name} is password-protected, truncated, or not a workbook ({reason}).",
        "Save it again as .xlsx or CSV.",
    )


def _open_archive(data: bytes, source_name: str) -> ZipFile | None:
    """Return the ZIP archive of a workbook, or None for an OLE compound file (.xls).

    Raises MnbError if `data` is encrypted, too large, or not a workbook.
    """
    if archives.is_encrypted_office_file(data):
        raise make_password_protected_error(source_name)
    if data.startswith(OLE_MAGIC):
        return None
    if not data:
        raise make_corrupt_file_error(source_name, "xlsx", "the file is empty")
    if not data.startswith(ZIP_MAGIC):
        if data[:_MARKUP_SNIFF_BYTES].lstrip(b"\xef\xbb\xbf \r\n").startswith(b"<"):
            hint = "It is HTML or XML. Open it in a spreadsheet application and save it as .xlsx."
        else:
            hint = f"If it is delimited text, pass {format_option('input_format', 'csv')}."
        raise MnbError(f"{source_name} is not a workbook.", hint)
    archive = archives.open_validated_zip(
        io.BytesIO(data), source_name, limits.MAX_WORKBOOK_BYTES, SAVE_AS_CSV_HINT
    )
    if archives.is_encrypted_opendocument(archive):
        raise make_password_protected_error(source_name)
    member_names = archive.namelist()
    is_ooxml_workbook = any(map(_WORKBOOK_MEMBER_NAME.search, member_names))
    if is_ooxml_workbook or archives.read_member_prefix(archive, "mimetype") == _ODS_MEDIA_TYPE:
        return archive
    if archives.is_office_file(member_names):
        raise MnbError(
            f"{source_name} is an office document, but not a workbook.",
            f"For a text document, pass {format_option('input_format', 'docx')} or odt.",
        )
    raise MnbError(
        f"{source_name} is a zip archive, not a workbook.",
        "Pass it as a file with the extension .zip.",
    )


def _verify_checksums(archive: ZipFile, source_name: str) -> None:
    """Raise MnbError if a member of `archive` is corrupt.

    calamine stops at the last row, before the CRC is checked, and ignores the declared size.
    """
    try:
        corrupt_member = archive.testzip()
    except (zlib.error, EOFError, ValueError, NotImplementedError) as error:
        raise make_corrupt_file_error(source_name, "xlsx", error) from None
    if corrupt_member:
        reason = f"checksum mismatch in {corrupt_member}"
        raise make_corrupt_file_error(source_name, "xlsx", reason)
