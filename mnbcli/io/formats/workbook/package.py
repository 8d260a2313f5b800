"""The OOXML package of a workbook: its parts, their relationships, and edited copies."""

import io
import posixpath
import re
import shutil
from collections.abc import Iterable, Mapping
from typing import IO
from urllib.parse import unquote
from xml.etree import ElementTree
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

_CONTENT_TYPES_PART = "[content_types].xml"
_DEFAULT_WORKBOOK_PART = "xl/workbook.xml"
# The content type of the workbook part of a workbook or a template, with or without macros.
_WORKBOOK_CONTENT_TYPE = re.compile(
    rb"application/vnd\.(?:ms-excel|openxmlformats-officedocument\.spreadsheetml)"
    rb"\.(?:sheet|template)(\.macroEnabled)?\.main\+xml"
)
_CONTENT_TYPES_BY_EXTENSION = {
    "xlsx": b"application/vnd.openxmlformats-officedocument.spreadsheetml.sheet.main+xml",
    "xlsm": b"application/vnd.ms-excel.sheet.macroEnabled.main+xml",
}
# An empty-element tag that refers to the VBA project: a content type or a relationship.
_VBA_PROJECT_ELEMENT = re.compile(rb"<[^<>]*vbaProject[^<>]*/>")
# At the default level of 6, compressing a worksheet takes longer than all other steps together.
_COMPRESSION_LEVEL = 1

# The new content of each replaced part, in chunks, by normalized part name. None deletes the part.
type PartReplacements = Mapping[str, Iterable[bytes] | None]


class WorkbookPackage:
    """A read-only workbook package. Its methods take and return normalized part names."""

    def __init__(self, data: bytes) -> None:
        self._archive = ZipFile(io.BytesIO(data))
        self._members = {
            _normalize_part_name(member.filename): member for member in self._archive.infolist()
        }
        main_parts = self.get_related_parts("", "officeDocument").values()
        self._workbook_part = next(iter(main_parts), _DEFAULT_WORKBOOK_PART)

    @property
    def is_xml(self) -> bool:
        """Whether the package is SpreadsheetML, as opposed to .xlsb or OpenDocument."""
        return self._workbook_part in self._members and not self._workbook_part.endswith(".bin")

    def open_part(self, part_name: str) -> IO[bytes]:
        """Open a part for reading. Raises KeyError if it does not exist."""
        return self._archive.open(self._members[part_name])

    def read_part(self, part_name: str) -> bytes:
        """Return the content of a part, or b"" if it does not exist."""
        if part_name not in self._members:
            return b""
        return self._archive.read(self._members[part_name])

    def get_related_parts(self, part_name: str, relationship_type: str) -> dict[str, str]:
        """Return the targets of a part's relationships of one type, by relationship id.

        `part_name` is "" for the package itself. `relationship_type` is the last segment of the
        type's URI.
        """
        relationships_xml = self.read_part(_get_relationships_part_name(part_name))
        if not relationships_xml:
            return {}
        directory = posixpath.dirname(part_name)
        return {
            relationship.attrib["Id"]: _normalize_part_name(
                posixpath.join(directory, relationship.attrib["Target"])
            )
            for relationship in ElementTree.fromstring(relationships_xml)
            if relationship.get("Type", "").endswith(f"/{relationship_type}")
        }

    def get_sheet_part(self, sheet_name: str) -> str:
        """Return the part name of a worksheet. Raises KeyError if it does not exist."""
        workbook = ElementTree.fromstring(self.read_part(self._workbook_part))
        relationship_ids = {
            sheet.get("name"): value
            for sheet in workbook.iterfind(".//{*}sheet")
            for attribute, value in sheet.items()
            if attribute.endswith("}id")
        }
        worksheet_parts = self.get_related_parts(self._workbook_part, "worksheet")
        return worksheet_parts[relationship_ids[sheet_name]]

    def build_content_type_replacements(self, extension: str) -> PartReplacements:
        """Return the replacements that make the package valid under the file `extension`.

        Excel requires the content type to match the extension, and .xlsx to have no macros.
        """
        content_types = self.read_part(_CONTENT_TYPES_PART)
        required_type = _CONTENT_TYPES_BY_EXTENSION.get(extension)
        if required_type is None or not _WORKBOOK_CONTENT_TYPE.search(content_types):
            return {}
        content_types = _WORKBOOK_CONTENT_TYPE.sub(required_type, content_types)
        replacements: dict[str, list[bytes] | None] = {}
        macro_parts = [name for name in self._members if "vbaproject" in name]
        if extension == "xlsx" and macro_parts:
            replacements = dict.fromkeys(macro_parts)
            content_types = _VBA_PROJECT_ELEMENT.sub(b"", content_types)
            relationships_part = _get_relationships_part_name(self._workbook_part)
            relationships_xml = self.read_part(relationships_part)
            replacements[relationships_part] = [_VBA_PROJECT_ELEMENT.sub(b"", relationships_xml)]
        replacements[_CONTENT_TYPES_PART] = [content_types]
        return replacements

    def copy_with_replacements(self, replacements: PartReplacements) -> bytes:
        """Return a copy of the package in which `replacements` are applied."""
        output = io.BytesIO()
        with ZipFile(output, "w") as output_archive:
            for member in self._archive.infolist():
                part_name = _normalize_part_name(member.filename)
                chunks = replacements.get(part_name, ())
                if chunks is None:
                    continue
                # LibreOffice rejects a package that has a backslash in a member name.
                new_member = ZipInfo(member.filename.replace("\\", "/"), member.date_time)
                new_member.compress_type = ZIP_DEFLATED
                new_member.compress_level = _COMPRESSION_LEVEL
                with (
                    output_archive.open(new_member, "w") as destination,
                    self._archive.open(member) as source,
                ):
                    if part_name in replacements:
                        destination.writelines(chunks)
                    else:
                        shutil.copyfileobj(source, destination)
        return output.getvalue()


def _normalize_part_name(name: str) -> str:
    """Return the canonical form of `name`. Case is ignored, and some programs use backslashes."""
    return posixpath.normpath(unquote(name).replace("\\", "/")).lstrip("/").lower()


def _get_relationships_part_name(part_name: str) -> str:
    directory, basename = posixpath.split(part_name)
    return posixpath.join(directory, "_rels", f"{basename}.rels")
