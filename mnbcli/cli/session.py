"""The state that every subcommand sets up: inputs, output, workers and messages."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from copy import replace
from typing import NamedTuple

import click

from mnbcli.cli.messages import Messages, write_stderr
from mnbcli.features.labels import LabelConfig
from mnbcli.io.formats.registry import (
    ANNOTATION_ONLY_FORMAT_NAMES,
    HTML_FORMAT_NAME,
    WHOLE_FILE_FORMAT,
    create_formatter,
    get_output_extension,
    resolve_output_format,
)
from mnbcli.io.inputs import InputReader
from mnbcli.io.options import InputOptions
from mnbcli.io.paths import STDIN_PATH, get_display_name
from mnbcli.io.schema import TRAINING_INPUT, InputSchema
from mnbcli.io.sink import STDOUT_DESCRIPTOR, open_sink
from mnbcli.model import serialization
from mnbcli.model.model import Model
from mnbcli.render.display_output import DisplayOutput
from mnbcli.utils import files, locks
from mnbcli.utils.errors import UsageError
from mnbcli.utils.files import ReadPermission, get_read_permission
from mnbcli.utils.parallel.executor import ParallelConfig
from mnbcli.workflows.batches import WorkflowContext
from mnbcli.workflows.model_schema import build_model_schema
lazy from mnbcli.io.block_reader import read_entire_stream
lazy from mnbcli.io.errors import UnreadableFileError
lazy from mnbcli.io.text_stream import TextStream
lazy from mnbcli.render.views.html_page import open_html_page
lazy from mnbcli.semi_supervised.class_descriptions import SemiSupervisedResources
lazy from mnbcli.workflows.annotate import AnnotationInput
lazy from mnbcli.workflows.semi_supervised_resources import (
    load_semi_supervised_resources,
    read_class_descriptions,
)


class OutputOptions(NamedTuple):
    """The values of the output options. click passes all but the last field by name."""

    path: str | None = None
    format: str | None = None
    no_output_header: bool = False
    raw_cells: bool = False
    supported_formats: tuple[str, ...] = ()  # the formats that the subcommand can write

    @property
    def requested_format(self) -> str | None:
        """The format that --format or the extension of `path` selects, if any."""
        return resolve_output_format(self.path, self.format, self.supported_formats)


class Session:
    """One run of a subcommand. It tracks every file that is read, so that none is overwritten."""

    def __init__(
        self,
        quiet: bool,
        jobs: int | None = None,
        scheduler: str | None = None,
        paths: Sequence[str] = (),
        texts: Sequence[str] = (),
        input_options: InputOptions | None = None,
        output_options: OutputOptions | None = None,
    ) -> None:
        self.messages = Messages(quiet)
        self.context = WorkflowContext(
            workers=ParallelConfig(jobs, scheduler),
            warn=self.messages.warn,
            report_progress=self.messages.report_progress,
            log_info=self.messages.log_info,
        )
        self.paths = paths
        self.texts = texts
        self.input_options = input_options or InputOptions()
        self.output_options = output_options or OutputOptions()
        stop_words_path = click.get_current_context().params.get("stop_words")
        # The files that are read but hold no documents: stop words, models and class descriptions.
        self._auxiliary_paths: list[str] = [stop_words_path] if stop_words_path else []
        self._readers: list[InputReader] = []

    def load_model(self, path: str) -> Model:
        """Return the model at `path`. --label-separator overrides its stored separator."""
        model = serialization.load_model(path)
        self._auxiliary_paths.append(path)
        separator = self.build_label_config(model.has_exact_labels, model.is_multi_label).separator
        return replace(model, label_separator=separator) if separator else model

    def save_model(self, model: Model, path: str) -> None:
        """Save `model` to `path`, with the permission of `get_output_permission`."""
        read_permission = self.get_output_permission(path)
        serialization.save_model(replace(model, read_permission=read_permission), path)

    def load_resources(
        self, encoder_name: str | None, classes_path: str | None
    ) -> SemiSupervisedResources:
        """Load the encoder of --encoder and the class descriptions of --classes."""
        class_descriptions = None
        if classes_path:
            self._auxiliary_paths.append(classes_path)
            class_descriptions = read_class_descriptions(classes_path, self.context)
        return load_semi_supervised_resources(encoder_name, class_descriptions, self.context)

    def build_label_config(self, exact_labels: bool, multi_label: bool) -> LabelConfig:
        """Return the label configuration for these flags and --label-separator."""
        return LabelConfig.from_options(
            exact_labels, multi_label, self.input_options.label_separator
        )

    def open_inputs(self, schema: InputSchema, paths: Sequence[str] = ()) -> InputReader:
        """Open `paths`, or else the command's positional paths and --text values, with `schema`."""
        texts = () if paths else self.texts
        reader = InputReader(paths or self.paths, texts, schema, self.messages.warn)
        self._readers.append(reader)
        if STDIN_PATH in reader.pipe_paths and os.isatty(0):
            self.messages.is_progress_enabled = False
            write_stderr(
                "Waiting for input from the terminal. Press Ctrl-D to end it, or see --help."
            )
        elif self.messages.is_interactive and len(self.paths) == 1 and not reader.pipe_paths:
            self._suggest_lines_format(reader, schema.options)
        return reader

    def open_labelled_inputs(self, model: Model) -> InputReader:
        """Open the command's input as labelled documents that update `model`."""
        return self.open_inputs(build_model_schema(model, self.input_options, TRAINING_INPUT))

    def iter_read_paths(self) -> Iterator[str]:
        """Yield the path of every file that the run reads."""
        yield from self._auxiliary_paths
        for reader in self._readers:
            yield from reader.iter_paths()

    @contextmanager
    def open_output(
        self, is_streaming: bool = False, native_format: str | None = None
    ) -> Iterator[DisplayOutput]:
        """Open the output that the output options select.

        `is_streaming` is whether results are written while input is still being read.
        `native_format` is the format of an annotated copy that the input format's own annotator
        writes directly to the sink.
        """
        options = self.output_options
        path = options.path
        self.reject_input_overwrite()
        format_name = native_format or options.requested_format
        framing = "writes" if native_format else create_formatter(format_name or "tsv").framing
        with ExitStack() as stack:
            sink = stack.enter_context(open_sink(path, framing, self.get_output_permission(path)))
            if not format_name:
                format_name = "table" if sink.is_terminal else "tsv"
            # Results on the terminal, or the output of a pipe's reader, would garble the bar.
            if is_streaming and not sink.is_regular_file:
                self.messages.is_progress_enabled = False
            has_header = not options.no_output_header
            formatter = create_formatter(
                format_name, has_header, options.raw_cells, sink.is_regular_file
            )
            if formatter.is_binary and sink.is_terminal:
                raise UsageError(
                    f"Cannot write the binary format {format_name} to a terminal.",
                    f"Pass -o FILE.{format_name}.",
                )
            if not native_format:
                sink = stack.enter_context(formatter.wrap_sink(sink, path or "stdout"))
            html_page = None
            if format_name == HTML_FORMAT_NAME:
                command_path = click.get_current_context().command_path
                html_page = stack.enter_context(
                    open_html_page(sink, command_path, self._get_source_names())
                )
            # The header is written early for a pipe, unless --keep selects a column by number:
            # that column's name is unknown until the input's header has been read.
            is_header_known = not any(map(str.isdecimal, self.input_options.keep))
            is_input_pipe = is_header_known and any(reader.pipe_paths for reader in self._readers)
            yield DisplayOutput(path, sink, formatter, is_input_pipe, html_page)

    @contextmanager
    def open_annotated_output(
        self, reader: InputReader, max_block_rows: int
    ) -> Iterator[tuple[AnnotationInput, DisplayOutput]]:
        """Open the output for an annotated copy. The first source determines its format."""
        self.reject_input_overwrite()
        options = self.output_options
        supported_formats = (*options.supported_formats, *ANNOTATION_ONLY_FORMAT_NAMES)
        requested_format = resolve_output_format(options.path, options.format, supported_formats)
        extension = get_output_extension(options.path)
        annotation = AnnotationInput(reader, max_block_rows, requested_format, extension)
        with self.open_output(
            is_streaming=True, native_format=annotation.native_format_name
        ) as output:
            yield annotation, output

    @property
    def should_summarize_output(self) -> bool:
        """Whether the run is interactive and its results go to a regular file."""
        if not self.messages.is_interactive:
            return False
        path = self.output_options.path
        if path is None or path == "-":
            return stat.S_ISREG(os.fstat(STDOUT_DESCRIPTOR).st_mode)
        return not files.is_special_file(path)

    def reject_input_overwrite(self) -> None:
        """Raise an error if the output is one of the files that the run reads."""
        path = self.output_options.path
        destination = STDOUT_DESCRIPTOR if path is None or path == "-" else path
        files.reject_input_overwrite(destination, self.iter_read_paths())

    def get_output_permission(self, path: str | None) -> ReadPermission:
        """Return the read permission of a new file at `path`, derived from the files that are read.

        An existing file keeps its mode.
        """
        is_new_file = path is not None and path != "-" and not os.path.exists(path)
        return get_read_permission(self.iter_read_paths()) if is_new_file else "everyone"

    def lock_for_writing(self, path: str) -> AbstractContextManager[None]:
        """Return a context manager that holds the write lock of `path`."""
        wait_message = f"Waiting for another process to release the lock on {path}."
        return locks.lock_file(path, lambda: self.messages.log_info(wait_message))

    def _get_source_names(self) -> list[str]:
        """Return the base names of the files read. A shared page must not reveal directories."""
        return [
            os.path.basename(os.path.normpath(path))
            for path in (*self._auxiliary_paths, *self.paths)
        ]

    def _suggest_lines_format(self, reader: InputReader, options: InputOptions) -> None:
        """Suggest --input-format lines if a multi-line file is read as one document by default."""
        source = next(reader.iter_sources(), None)
        if (
            options.input_format
            or not source
            or source.is_in_directory
            or source.file_format is not WHOLE_FILE_FORMAT
        ):
            return
        with suppress(UnreadableFileError), TextStream(source.path, options) as stream:
            if b"\n" in read_entire_stream(stream).strip():
                self.messages.log_info(
                    f"{get_display_name(source.path)} is read as one document. "
                    "For one document per line, pass --input-format lines."
                )
