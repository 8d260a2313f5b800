"""Source discovery: expand input paths into files, each with its format and label."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from mnbcli.io import archives
from mnbcli.io.archives import ArchiveMember
from mnbcli.io.block_reader import BlockReader
from mnbcli.io.directories import (
    contains_only_maildirs,
    get_directory_label,
    infer_label_source,
    iter_labelled_files,
    list_table_part_files,
    reject_container_file,
    resolve_archive_input,
)
from mnbcli.io.errors import make_read_error
from mnbcli.io.formats.base import FileFormat
from mnbcli.io.formats.delimited import CSV_FORMAT
from mnbcli.io.formats.lines import LINES_FORMAT
from mnbcli.io.formats.mail import MAIL_FORMAT, MBOX_FORMAT
from mnbcli.io.formats.registry import (
    WHOLE_FILE_FORMAT,
    get_declared_format,
    reject_unsupported_format,
    sniff_format,
)
from mnbcli.io.formats.workbook import WORKBOOK_FORMAT
from mnbcli.io.maildir import (
    INBOX_LABEL,
    get_mailbox_name,
    is_maildir,
    iter_message_paths,
    iter_nested_maildirs,
)
from mnbcli.io.options import make_passthrough_error
from mnbcli.io.paths import STDIN_PATH, ZIP_MAGIC, get_display_name, get_stem
from mnbcli.io.schema import InputSchema, LabelRequirement, make_missing_features_error
from mnbcli.io.text_stream import TextStream
from mnbcli.utils.errors import MnbError, UsageError, WarningCallback
from mnbcli.utils.message_format import format_option

# Progress through a directory is measured in files, each of which is assigned this size.
_NOMINAL_FILE_BYTES = 2**11
_LOG_FILE_PATTERN = re.compile(r"\.log(?:[.-][0-9-]+)?(?:\.(?:gz|bz2|xz|zst))?$", re.IGNORECASE)


class InputSource(NamedTuple):
    """A file, pipe or archive member to read.

    Attributes:
        label: The label of all its documents, if an option or its path supplies one.
        size_bytes: None for a pipe, and a nominal size for a file in a directory.
        is_format_assumed: `file_format` is a default, neither declared nor detected.
    """

    path: str
    file_format: FileFormat[Any]
    label: str | None
    size_bytes: int | None
    is_in_directory: bool = False
    is_format_assumed: bool = False
    is_maildir_message: bool = False

    @property
    def can_share_blocks(self) -> bool:
        """Whether the source is a single document, which can share a block with others."""
        is_message_file = self.file_format is MAIL_FORMAT and not self.is_pipe
        return self.file_format.reader is None or is_message_file

    @property
    def is_pipe(self) -> bool:
        """Whether the source can be read only once."""
        return self.size_bytes is None or self.path == STDIN_PATH


# A single source, or the path of a directory on disk or in an archive.
type _ResolvedInput = InputSource | str


class SourceFinder:
    """Resolves input paths when constructed, and enumerates their sources on demand.

    Attributes:
        archive_paths: The zip archives that contain sources.
    """

    def __init__(self, paths: Sequence[str], schema: InputSchema, warn: WarningCallback) -> None:
        self._schema = schema
        self._warn = warn
        self.archive_paths: list[str] = []
        self._inputs: list[_ResolvedInput] = []
        for path in paths:
            self._inputs += self._expand_table_parts(self._resolve_path(path))
        directories = [entry for entry in self._inputs if isinstance(entry, str)]
        self._mailboxes = {
            directory: mailboxes
            for directory in directories
            if (mailboxes := self._list_mailboxes(directory))
        }
        if schema.requirements.sorts_sources:
            self._inputs.sort(key=self._get_sort_key)
        self._label_source = infer_label_source(
            [directory for directory in directories if directory not in self._mailboxes], schema
        )

    def iter_sources(self, warn: WarningCallback = lambda message: None) -> Iterator[InputSource]:
        """Yield every source in order. `warn` is called for skipped files and empty classes."""
        schema = self._schema
        labels_mbox_by_name = (
            schema.reads_label_column and not schema.options.label_from and len(self._inputs) > 1
        )
        for entry in self._inputs:
            if isinstance(entry, InputSource):
                if labels_mbox_by_name and entry.file_format is MBOX_FORMAT:
                    yield entry._replace(label=get_stem(entry.path))
                else:
                    yield entry
            elif entry in self._mailboxes:
                for maildir, mailbox_name in self._mailboxes[entry]:
                    yield from _iter_maildir_sources(maildir, schema.options.label or mailbox_name)
            else:
                for path, label in iter_labelled_files(entry, self._label_source, schema, warn):
                    yield self._create_directory_source(path, label)

    def validate_source(self, source: InputSource) -> None:
        """Raise if the format of `source` cannot supply the required columns or labels."""
        schema = self._schema
        if source.is_in_directory and source.is_format_assumed:
            reject_container_file(source.path, schema)
        if schema.passthrough_columns and not source.file_format.has_columns:
            raise make_passthrough_error(get_display_name(source.path))
        if schema.feature_columns and not source.file_format.has_columns:
            raise make_missing_features_error(get_display_name(source.path), schema)
        if (
            source.label is None
            and schema.requirements.labels is LabelRequirement.REQUIRED
            and not source.file_format.has_labels
        ):
            raise UsageError(
                f"{get_display_name(source.path)} has no labels in the input "
                f"format '{source.file_format.name}'.",
                f"Pass {format_option('label', 'NAME')} or {format_option('label_from', 'file')}.",
            )

    def _expand_table_parts(self, entry: _ResolvedInput) -> Sequence[_ResolvedInput]:
        """Replace a directory that holds one partitioned table, as from Spark, with its parts."""
        if isinstance(entry, InputSource) or self._schema.options.label_from:
            return [entry]
        part_paths = list_table_part_files(entry)
        if not part_paths:
            return [entry]
        return [self._create_source(path, _NOMINAL_FILE_BYTES) for path in part_paths]

    def _get_sort_key(self, entry: _ResolvedInput) -> tuple[bool, str]:
        """Order mail before other input, and then by path."""
        if isinstance(entry, InputSource):
            return not entry.file_format.is_mail, entry.path
        return entry not in self._mailboxes, entry

    def _create_directory_source(self, path: str, label: str | None) -> InputSource:
        """Return the source for a file in a directory, which by default is one document."""
        options = self._schema.options
        if options.label_from == "file":
            return self._create_source(path, _NOMINAL_FILE_BYTES)
        file_format = get_declared_format(path, self._schema)
        if file_format and file_format.has_columns and not options.input_format:
            file_format = None
        return InputSource(
            path=path,
            file_format=file_format or WHOLE_FILE_FORMAT,
            label=label,
            size_bytes=_NOMINAL_FILE_BYTES,
            is_in_directory=True,
            is_format_assumed=file_format is None,
        )

    def _list_mailboxes(self, directory: str) -> list[tuple[str, str]]:
        """Return (path, class name) for each Maildir to read; none if `directory` is not mail."""
        options = self._schema.options
        allows_mail = options.input_format in (None, MAIL_FORMAT.name)
        if isinstance(directory, ArchiveMember) or not allows_mail:
            return []
        if not is_maildir(directory):
            if self._schema.tokenizer_spec.has_mail_parsing and contains_only_maildirs(directory):
                return list(iter_nested_maildirs(directory))
            return []
        nested_mailboxes = list(iter_nested_maildirs(directory))
        root_name = INBOX_LABEL if nested_mailboxes else get_mailbox_name(directory)
        # If the whole input has one label, nested mailboxes such as Junk must not receive it.
        if options.label or len(self._inputs) > 1:
            return [(directory, root_name)]
        return [(directory, root_name), *nested_mailboxes]

    def _resolve_path(self, path: str) -> _ResolvedInput:
        """Return the source at `path`, or the path of a directory to walk."""
        try:
            status = os.stat(0 if path == STDIN_PATH else path)
        except OSError as error:
            member = self._find_archive_member(path)
            if member is None:
                raise make_read_error(get_display_name(path), error) from None
            return self._resolve_member(member)
        if stat.S_ISDIR(status.st_mode):
            return path
        size_bytes = status.st_size if stat.S_ISREG(status.st_mode) else None
        source = None
        has_zip_extension = path.lower().endswith(".zip") and size_bytes is not None
        if not has_zip_extension:
            source = self._create_source(path, size_bytes)
            if not self._is_undeclared_zip(source):
                return source
        members = archives.read_archive_members(path)
        if archives.is_office_file(members):
            return source or self._create_source(path, size_bytes)
        self.archive_paths.append(path)
        return self._resolve_member(resolve_archive_input(members[""], self._warn))

    def _resolve_member(self, member: ArchiveMember) -> _ResolvedInput:
        return self._create_source(member, member.size_bytes) if member.zip_info else member

    def _is_undeclared_zip(self, source: InputSource) -> bool:
        """Return whether `source` was detected as a workbook only by the zip magic bytes."""
        if source.file_format is not WORKBOOK_FORMAT or source.is_pipe:
            return False
        if get_declared_format(source.path, self._schema):
            return False
        with open(source.path, "rb") as file:
            return file.read(len(ZIP_MAGIC)) == ZIP_MAGIC

    def _find_archive_member(self, path: str) -> ArchiveMember | None:
        """Return the member that a path such as data.zip/train.csv refers to, if any."""
        extension_index = path.lower().find(".zip/")
        if extension_index < 0:
            return None
        separator_index = extension_index + len(".zip")
        archive_path = path[:separator_index]
        if not os.path.isfile(archive_path):
            return None
        self.archive_paths.append(archive_path)
        members = archives.read_archive_members(archive_path)
        member_path = path[separator_index + 1 :]
        return members.get(member_path) or members.get(member_path + "/")

    def _create_source(self, path: str, size_bytes: int | None) -> InputSource:
        """Return the source for `path`, with its declared, detected or default format."""
        schema = self._schema
        is_regular_file = size_bytes is not None and path != STDIN_PATH
        reject_unsupported_format(path, schema)
        file_format = get_declared_format(path, schema)
        if file_format is None and is_regular_file:
            # An unreadable file is reported when it is read, and can then be skipped.
            with suppress(MnbError), TextStream(path, schema.options) as stream:
                file_format = sniff_format(stream, BlockReader(stream), schema)
        is_format_assumed = file_format is None
        if file_format is None:
            file_format = self._choose_default_format(path, is_regular_file)
        return InputSource(
            path=path,
            file_format=file_format,
            label=self._get_source_label(path, file_format, is_regular_file),
            size_bytes=size_bytes,
            is_format_assumed=is_format_assumed,
        )

    def _choose_default_format(self, path: str, is_regular_file: bool) -> FileFormat[Any]:
        schema = self._schema
        if schema.requires_table:
            return CSV_FORMAT
        has_document_per_line = (
            not is_regular_file
            or schema.options.label_from == "file"
            or schema.requirements.allows_unlabelled
            or _LOG_FILE_PATTERN.search(path)
        )
        return LINES_FORMAT if has_document_per_line else WHOLE_FILE_FORMAT

    def _get_source_label(
        self, path: str, file_format: FileFormat[Any], is_regular_file: bool
    ) -> str | None:
        options = self._schema.options
        if options.label is None and options.label_from == "file":
            if not is_regular_file:
                raise UsageError(
                    f"{format_option('label_from', 'file')} requires a named file, not a pipe."
                )
            return get_stem(path)
        if options.label_from == "folder" and not file_format.has_labels and path != STDIN_PATH:
            return get_directory_label(os.path.dirname(path))
        return options.label


def _iter_maildir_sources(maildir: str, label: str) -> Iterator[InputSource]:
    for path in iter_message_paths(maildir):
        yield InputSource(
            path=path,
            file_format=MAIL_FORMAT,
            label=label,
            size_bytes=_NOMINAL_FILE_BYTES,
            is_in_directory=True,
            is_maildir_message=True,
        )
