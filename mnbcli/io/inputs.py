"""The input of a command as one sequence of blocks: first literal texts, then files."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from itertools import chain, groupby, repeat
from typing import IO, Any
lazy import tempfile

from mnbcli.features.batch import ColumnNames
from mnbcli.io.block_reader import BlockReader, ReaderContext
from mnbcli.io.blocks import MAX_BLOCK_ROWS, Block, iter_string_blocks
from mnbcli.io.discovery import SourceFinder
from mnbcli.io.formats.base import FileFormat
from mnbcli.io.formats.column_finder import ColumnResolutionError
from mnbcli.io.formats.layout import SourceLayout
from mnbcli.io.formats.lines import LINES_FORMAT
from mnbcli.io.formats.registry import reject_ambiguous_header, sniff_format
from mnbcli.io.options import make_passthrough_error
from mnbcli.io.paths import STDIN_PATH, get_display_name
from mnbcli.io.schema import InputSchema, make_missing_features_error
from mnbcli.io.text_stream import TextStream
from mnbcli.io.whole_files import iter_file_blocks
from mnbcli.utils.errors import UsageError, WarningCallback
from mnbcli.utils.escaping import replace_surrogates
from mnbcli.utils.message_format import format_list, format_option
lazy from mnbcli.io.discovery import InputSource

# Called with the format, layout and display name of a source.
type LayoutCallback = Callable[[FileFormat[Any], SourceLayout[Any], str], None]
# With more sources than this, directories are walked again on each pass, to bound memory.
_MAX_CACHED_SOURCES = 2**16


class InputReader:
    """Reads literal `texts`, then `paths`; with neither, stdin.

    The constructor validates options, paths and directories, before any work starts.
    """

    def __init__(
        self, paths: Sequence[str], texts: Sequence[str], schema: InputSchema, warn: WarningCallback
    ) -> None:
        _validate_schema(schema, has_texts=bool(texts))
        self.texts = texts
        self.schema = schema
        self._label = schema.options.label
        self._paths = paths
        self._file_reader: FileInputReader | None = None
        if paths or not texts:
            self._file_reader = FileInputReader(paths or [STDIN_PATH], schema, warn)

    @property
    def pipe_paths(self) -> Sequence[str]:
        """The paths of the sources that can be read only once."""
        return self._file_reader.pipe_paths if self._file_reader else ()

    @property
    def passthrough_names(self) -> Sequence[str]:
        """The output names of the passthrough columns."""
        return self._file_reader.passthrough_names if self._file_reader else ()

    def iter_sources(self) -> Iterator[InputSource]:
        """Return an iterator over the files and pipes, in reading order."""
        return self._file_reader.iter_sources() if self._file_reader else iter(())

    def iter_paths(self) -> Iterator[str]:
        """Yield every file that is read, and the archives and directories that contain them."""
        if self._file_reader:
            yield from self._file_reader.source_finder.archive_paths
        visited_directories = {os.path.dirname(path.rstrip("/")) for path in self._paths}
        for source in self.iter_sources():
            yield source.path
            if source.is_in_directory and source.path.rpartition("/")[0] not in visited_directories:
                directory = os.path.dirname(source.path)
                while directory not in visited_directories:
                    visited_directories.add(directory)
                    yield directory
                    directory = os.path.dirname(directory)

    def enable_rereading(self) -> AbstractContextManager[None]:
        """Return a context in which `iter_blocks` can be called repeatedly, even for pipes."""
        return self._file_reader.enable_rereading() if self._file_reader else nullcontext()

    def iter_blocks(
        self, max_rows: int = MAX_BLOCK_ROWS, on_layout: LayoutCallback | None = None
    ) -> Iterator[Block | None]:
        """Yield blocks of about `max_rows` rows at most.

        None is yielded before a read that may block, so that the consumer can flush pending work.
        `on_layout` is called for each source that has records, and None is yielded after the call.
        """
        labels = None if self._label is None else repeat(self._label)
        yield from iter_string_blocks(self.texts, labels, max_rows)
        if self._file_reader:
            yield from self._file_reader.iter_blocks(max_rows, on_layout)


def _validate_schema(schema: InputSchema, has_texts: bool) -> None:
    """Raise for options that conflict with each other or with literal texts."""
    if has_texts and schema.requires_label_column:
        raise UsageError(f"{format_option('text')} requires {format_option('label', 'NAME')}.")
    if len(set(schema.label_columns)) > 1 and not schema.multi_label:
        raise UsageError(
            f"{format_option('label_column')} was passed more than once, with different values.",
            f"Pass it once, or train with {format_option('multi_label')}.",
        )
    if has_texts and schema.passthrough_columns:
        raise make_passthrough_error(format_option("text"))
    if has_texts and schema.feature_columns:
        raise make_missing_features_error(format_option("text"), schema)


class FileInputReader:
    """Reads blocks from files, directories, archives and pipes, and tracks progress.

    Attributes:
        pipe_paths: The sources that can be read only once.
        passthrough_names: The passthrough columns as the user specified them, until the first
            block supplies their resolved names.
    """

    def __init__(self, paths: Sequence[str], schema: InputSchema, warn: WarningCallback) -> None:
        self._schema = schema
        self._warn = warn
        self._spools: dict[str, IO[bytes]] = {}
        if list(paths).count(STDIN_PATH) > 1:
            raise UsageError("stdin (-) can be read only once.")
        self.source_finder = SourceFinder(paths, schema, warn)
        self.pipe_paths: list[str] = []
        self.passthrough_names = schema.passthrough_columns
        self._total_bytes = 0
        self._completed_bytes = 0
        self._cached_sources = self._scan_sources()

    def _scan_sources(self) -> list[InputSource] | None:
        """Validate the sources and record their sizes and pipes. Return them if cacheable."""
        sources: list[InputSource] | None = []
        for source in self.source_finder.iter_sources(self._warn):
            if not (source.is_pipe and source.is_format_assumed):
                self.source_finder.validate_source(source)
            self._total_bytes += source.size_bytes or 0
            if source.is_pipe:
                self.pipe_paths.append(source.path)
            # A Maildir listing is not cached, because it quickly becomes stale.
            if sources is None or len(sources) == _MAX_CACHED_SOURCES or source.is_maildir_message:
                sources = None
            else:
                sources.append(source)
        return sources

    def iter_sources(self) -> Iterator[InputSource]:
        """Return an iterator over the sources, in reading order."""
        if self._cached_sources is None:
            return self.source_finder.iter_sources()
        return iter(self._cached_sources)

    @contextmanager
    def enable_rereading(self) -> Iterator[None]:
        """Spool each pipe to an anonymous temporary file while the context is active."""
        with ExitStack() as stack:
            self._spools = {
                path: stack.enter_context(tempfile.TemporaryFile()) for path in self.pipe_paths
            }
            yield

    def iter_blocks(
        self, max_rows: int, on_layout: LayoutCallback | None
    ) -> Iterator[Block | None]:
        """Yield the blocks of all sources, as described in `InputReader.iter_blocks`."""
        self._completed_bytes = 0
        is_first_block = True
        for sources, size_bytes in self._iter_source_groups():
            if size_bytes is None:
                yield None
            is_source_start = True
            for block in self._iter_group_blocks(sources, max_rows, on_layout):
                if block is None:
                    yield None
                    continue
                if is_first_block:
                    self.passthrough_names = block.passthrough_names
                    is_first_block = False
                yield block._replace(
                    is_source_start=is_source_start,
                    progress_fraction=self._compute_progress(size_bytes, block.progress_fraction),
                )
                is_source_start = False

    def _compute_progress(
        self, source_bytes: int | None, source_fraction: float | None
    ) -> float | None:
        """Return the fraction of all input that has been read, or None if its size is unknown."""
        if not self._total_bytes or self.pipe_paths:
            return None
        read_bytes = self._completed_bytes + (source_bytes or 0) * (source_fraction or 0)
        return read_bytes / self._total_bytes

    def _open_stream(self, path: str) -> TextStream:
        return TextStream(path, self._schema.options, self._spools.get(path))

    def _should_share_blocks(self, source: InputSource) -> bool:
        requires_reader = self._schema.requirements.retains_records and source.file_format.reader
        return source.can_share_blocks and not requires_reader

    def _iter_sources_with_progress(self) -> Iterator[InputSource]:
        for source in self.iter_sources():
            yield source
            self._completed_bytes += source.size_bytes or 0

    def _iter_source_groups(self) -> Iterator[tuple[Iterator[InputSource], int | None]]:
        """Yield (sources, size in bytes): a run of whole files with size 0, or a single source."""
        runs = groupby(self._iter_sources_with_progress(), self._should_share_blocks)
        for shares_blocks, sources in runs:
            if shares_blocks:
                yield sources, 0
            else:
                for source in sources:
                    yield iter([source]), source.size_bytes

    def _iter_group_blocks(
        self, sources: Iterator[InputSource], max_rows: int, on_layout: LayoutCallback | None
    ) -> Iterator[Block | None]:
        first_source = next(sources)
        if self._should_share_blocks(first_source):
            all_sources = chain([first_source], sources)
            return iter_file_blocks(all_sources, self._open_stream, self._schema, max_rows)
        return self._iter_source_blocks(first_source, max_rows, on_layout)

    def _iter_source_blocks(
        self, source: InputSource, max_rows: int, on_layout: LayoutCallback | None
    ) -> Iterator[Block | None]:
        """Yield the blocks of one source, using the reader of its format."""
        options = self._schema.options._replace(label=source.label)
        schema = self._schema._replace(options=options)
        id_prefix = "" if source.is_pipe else f"{replace_surrogates(source.path)}:"
        with self._open_stream(source.path) as stream:
            block_reader = BlockReader(stream)
            if source.is_pipe and source.is_format_assumed:
                source = self._resolve_pipe_format(source, stream, block_reader)
            if source.file_format.reader is None:
                yield from iter_file_blocks([source], lambda _: stream, schema, max_rows)
                return
            context = ReaderContext(
                stream=stream,
                block_reader=block_reader,
                schema=schema,
                max_block_rows=max_rows,
                warn=self._warn,
            )
            try:
                for item in source.file_format.reader(context):
                    if isinstance(item, Block):
                        self._warn_if_text_columns_missing(item.column_names, stream.name)
                        fraction = item.progress_fraction or stream.byte_stream.progress_fraction
                        yield item._replace(id_prefix=id_prefix, progress_fraction=fraction)
                    elif item is None:
                        yield None
                    elif on_layout:
                        on_layout(source.file_format, item, stream.name)
                        yield None
            except ColumnResolutionError as error:
                if source.is_format_assumed and not schema.implies_table:
                    raise _add_lines_format_hint(error, source) from None
                raise

    def _resolve_pipe_format(
        self, source: InputSource, stream: TextStream, block_reader: BlockReader
    ) -> InputSource:
        """Detect and validate the format of a pipe, which cannot be sniffed before it is read."""
        if file_format := sniff_format(stream, block_reader, self._schema):
            source = source._replace(file_format=file_format, is_format_assumed=False)
        elif source.file_format is LINES_FORMAT:
            reject_ambiguous_header(block_reader, self._schema)
        self.source_finder.validate_source(source)
        return source

    def _warn_if_text_columns_missing(self, column_names: ColumnNames, source_name: str) -> None:
        training_names = self._schema.training_columns.text_columns
        resolved_names = column_names.text_columns
        if 0 < len(resolved_names) < len(training_names) and not self._schema.text_columns:
            self._warn(
                f"The model was trained on {format_list(training_names)}, but only "
                f"{format_list(resolved_names)} was found in {source_name}. "
                f"Pass {format_option('text_column')} for each column to read."
            )


def _add_lines_format_hint(
    error: ColumnResolutionError, source: InputSource
) -> ColumnResolutionError:
    """Return `error` with a hint for the case that `source` is not a table."""
    if source.is_pipe:
        label_option = format_option("label", "NAME")
    else:
        label_option = format_option("label_from", "file")
    message, hint = error.template_parts
    return ColumnResolutionError(
        message,
        f"{hint} If each line of {get_display_name(source.path)} is a document, pass "
        f"{format_option('input_format', 'lines')} {label_option}.",
    )
