"""Zip archives read as directories, without extraction to disk."""

import io
import weakref
from collections.abc import Collection
from contextlib import suppress
from typing import IO, Any
lazy import zipfile
lazy from zipfile import ZipFile, ZipInfo

from mnbcli.io.errors import (
    make_corrupt_file_error,
    make_password_protected_error,
    make_read_error,
    make_size_limit_error,
)
from mnbcli.io.paths import OLE_MAGIC, get_display_name
from mnbcli.utils import limits
from mnbcli.utils.errors import MnbError, check_limit

_EXTRACT_HINT = "Extract the archive and pass the directory."
_MAX_CENTRAL_DIRECTORY_BYTES = 2**26
_MAX_PATH_LENGTH = 2**12
_MEMBER_PREFIX_BYTES = 2**16
_ENCRYPTED_FLAG = 0x1
_UTF8_NAME_FLAG = 0x800
_AES_COMPRESSION_METHOD = 99


class ArchiveMember(str):
    """The path of a file or directory in an archive, such as data.zip/train.csv."""

    archive: ZipFile
    zip_info: ZipInfo | None = None  # None for a directory
    children: list[ArchiveMember]

    @property
    def size_bytes(self) -> int | None:
        """The uncompressed size, or None for a directory."""
        return self.zip_info.file_size if self.zip_info else None

    def open_file(self) -> IO[bytes]:
        """Open the member, which must be a file, for reading."""
        assert self.zip_info is not None
        return self.archive.open(self.zip_info)


class _SizeLimitedReader(io.BufferedReader):
    """Rejects an oversized central directory.

    zipfile reads the central directory in one call, and uses many times its size in memory.
    """

    def read(self, size: int | None = -1, /) -> bytes:
        """Read `size` bytes, or raise the member-limit error if `size` is too large."""
        if size is not None and size > _MAX_CENTRAL_DIRECTORY_BYTES:
            _check_member_count(limits.MAX_ARCHIVE_MEMBERS + 1, "the archive")
        return super().read(size)


def open_validated_zip(file: Any, source_name: str, max_bytes: int, hint: str) -> ZipFile:
    """Open a zip archive, rejecting encryption, unsupported compression and excessive size.

    `hint` is shown if the uncompressed size exceeds `max_bytes`. The declared sizes can be
    trusted, because zipfile returns no more of a member than its declared size.
    """
    try:
        archive = zipfile.ZipFile(_SizeLimitedReader(file))
    except (zipfile.BadZipFile, ValueError, NotImplementedError, OSError) as error:
        raise make_corrupt_file_error(source_name, "zip", error) from None
    members = archive.infolist()
    _check_member_count(len(members), source_name)
    compression_methods = {member.compress_type for member in members}
    has_encrypted_flag = any(member.flag_bits & _ENCRYPTED_FLAG for member in members)
    if has_encrypted_flag or _AES_COMPRESSION_METHOD in compression_methods:
        raise make_password_protected_error(source_name)
    if sum(member.file_size for member in members) > max_bytes:
        raise make_size_limit_error(source_name, max_bytes, hint)
    # With other methods, zipfile decompresses each chunk with no bound on the output size.
    if compression_methods - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        raise MnbError(
            f"{source_name} uses a compression method other than deflate.", _EXTRACT_HINT
        )
    return archive


def read_archive_members(path: str) -> dict[str, ArchiveMember]:
    """Return the members of the archive at `path`, keyed by their paths within it.

    The key of a directory ends with "/", and the key of the root is "".
    """
    source_name = get_display_name(path)
    try:
        file = io.FileIO(path)
    except OSError as error:
        raise make_read_error(source_name, error) from None
    archive = open_validated_zip(file, source_name, limits.MAX_ARCHIVE_BYTES, _EXTRACT_HINT)
    weakref.finalize(archive, file.close)
    root = ArchiveMember(path)
    root.children = []
    members = {"": root}
    for zip_info in archive.infolist():
        *directory_names, file_name = _decode_member_name(zip_info).replace("\\", "/").split("/")
        parent = root
        directory_key = ""
        for directory_name in directory_names:
            if directory_name in ("", "."):
                continue
            directory_key += f"{directory_name}/"
            if directory_key not in members:
                members[directory_key] = _add_child(parent, directory_name)
                _check_member_count(len(members), source_name)
            parent = members[directory_key]
        if file_name:
            member = _add_child(parent, file_name)
            member.archive = archive
            member.zip_info = zip_info
            members[directory_key + file_name] = member
    return members


def _decode_member_name(zip_info: ZipInfo) -> str:
    """Return the member's name, decoded as UTF-8 where zipfile defaulted to cp437."""
    # If the two names differ, zipfile has read the name from the Unicode Path extra field.
    if zip_info.flag_bits & _UTF8_NAME_FLAG or zip_info.filename != zip_info.orig_filename:
        return zip_info.filename
    return zip_info.filename.encode("cp437", "replace").decode(errors="surrogateescape")


def _add_child(directory: ArchiveMember, name: str) -> ArchiveMember:
    if len(directory) > _MAX_PATH_LENGTH:
        raise MnbError(
            f"{get_display_name(directory[:60])}…: "
            f"the path exceeds {_MAX_PATH_LENGTH:,} characters.",
            _EXTRACT_HINT,
        )
    member = ArchiveMember(f"{directory}/{name}")
    member.children = []
    directory.children.append(member)
    return member


def _check_member_count(member_count: int, source_name: str) -> None:
    check_limit(
        member_count, limits.MAX_ARCHIVE_MEMBERS, f"members in {source_name}", _EXTRACT_HINT
    )


def is_office_file(member_names: Collection[str]) -> bool:
    """Return whether an archive with `member_names` is an Office Open XML or OpenDocument file."""
    return "[Content_Types].xml" in member_names or {"mimetype", "content.xml"} <= set(member_names)


def is_encrypted_office_file(data: bytes) -> bool:
    """Return whether `data` is an encrypted Word or Excel file, which is OLE instead of zip."""
    return data.startswith(OLE_MAGIC) and "EncryptedPackage".encode("utf-16-le") in data


def is_encrypted_opendocument(package: ZipFile) -> bool:
    """Return whether `package` is a password-protected OpenDocument file."""
    manifest = read_member_prefix(package, "META-INF/manifest.xml")
    return "encrypted-package" in package.namelist() or b"encryption-data" in manifest


def read_member_prefix(package: ZipFile, member_name: str) -> bytes:
    """Return the first 64 KiB of a member, or b"" if it is missing or corrupt."""
    # Corruption is reported when the whole member is read.
    with suppress(Exception), package.open(member_name) as file:
        return file.read(_MEMBER_PREFIX_BYTES)
    return b""
