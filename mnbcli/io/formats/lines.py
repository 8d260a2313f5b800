"""Formats with one document per line: plain text, and fastText with its __label__ tokens."""

import re
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from mnbcli.features.batch import Batch
from mnbcli.features.labels import LabelCell, LabelList
from mnbcli.features.text_buffer import TextBuffer
from mnbcli.io.block_reader import ReaderContext, make_line_boundary_finder
from mnbcli.io.blocks import Block, raise_on_invalid_rows, validate_document_sizes
from mnbcli.io.errors import format_location
from mnbcli.io.formats.base import FileFormat, ReaderItems
from mnbcli.io.formats.layout import LineRecords, SourceLayout, compute_line_offsets
from mnbcli.io.schema import InputSchema
from mnbcli.io.text_stream import clear_undecodable_lines
from mnbcli.utils.arrays import compute_lengths, find_nonzero, find_run_offsets
lazy from mnbcli.io.formats.delimited.annotator import create_annotator

# The fields that an annotated copy appends to a line, which are not part of the document.
_ANNOTATION_FIELDS_PATTERN = re.compile(
    rb"\t[^\t\r\n]*+\t[01]\.[0-9]{6}\t(?:ok|unsure|no_evidence)(?:\t[^\t\r\n]*+){2}"
    rb"(?:\t[0-9a-f]{12})?+(?![^\r\n])"
)
_LABEL_PREFIX = "__label__"
_LABEL_PATTERN = re.compile(rf"{_LABEL_PREFIX}(?<!\S{_LABEL_PREFIX})(\S*)".encode())

# Maps (terminated lines, terminator, multi_label) to (lines without labels, label cells).
type LabelExtractor = Callable[[bytes, bytes, bool], tuple[bytes, list[LabelCell]]]


def read_line_source(
    context: ReaderContext, label_extractor: LabelExtractor | None = None
) -> ReaderItems[None]:
    """Yield the layout and blocks of a source with one document per line."""
    stream = context.stream
    terminator = context.block_reader.detect_line_terminator()
    yield SourceLayout(
        native_format_names=("tsv",),
        column_names=["label", "text"] if label_extractor else ["text"],
        details=None,
        encoding=stream.encoding,
        prefix=stream.byte_order_mark,
        dialect=terminator,
    )
    parser = partial(_parse_lines, stream.name, terminator, context.schema, label_extractor)
    boundary_finder = make_line_boundary_finder(terminator)
    for raw_block in context.block_reader.iter_blocks(boundary_finder, context.max_block_rows):
        yield None if raw_block is None else Block(parser, *raw_block)


def _parse_lines(
    source_name: str,
    terminator: bytes,
    schema: InputSchema,
    label_extractor: LabelExtractor | None,
    data: bytes,
    first_line_number: int,
) -> Batch:
    options = schema.options
    may_have_confidence_field = b"\t" in data and (b"\t0." in data or b"\t1.0" in data)
    if may_have_confidence_field:
        data = _ANNOTATION_FIELDS_PATTERN.sub(b"", data)
    lines, row_errors = clear_undecodable_lines(
        data, terminator, source_name, first_line_number, options.encoding
    )
    inline_labels = None
    if label_extractor:
        lines, inline_labels = label_extractor(lines, terminator, schema.multi_label)
    texts = TextBuffer.from_terminated(lines, terminator)
    validate_document_sizes(
        texts, lambda row: format_location(source_name, first_line_number + row)
    )
    labels: Sequence[LabelCell] | None = inline_labels
    if options.label is not None:
        labels = [options.label] * texts.document_count
    return Batch(
        documents=texts,
        labels=labels,
        row_errors=raise_on_invalid_rows(row_errors, options.skip_bad),
        raw_records=LineRecords(
            data=data, terminator=terminator, texts=texts, labels=inline_labels
        ),
    )


def _extract_fasttext_labels(
    data: bytes, terminator: bytes, multi_label: bool
) -> tuple[bytes, list[LabelCell]]:
    """Return `data` without its labels, and the label cell of each line.

    A cell is a `LabelList` if the line has several labels, or has one and `multi_label` is set.
    """
    chunks = _LABEL_PATTERN.split(data)  # alternately text and label
    text = b"".join(chunks[::2])
    line_ends = find_nonzero(np.frombuffer(text, np.uint8) == terminator[0])
    label_offsets = compute_line_offsets(chunks[:-1:2])[1:]
    line_indices = line_ends.searchsorted(label_offsets)
    labels = list(map(bytes.decode, chunks[1::2]))
    cells = np.full(len(line_ends), "", object)
    cells[line_indices] = np.array(labels, object)
    run_offsets = find_run_offsets(line_indices)  # one run of labels per labelled line
    list_runs = find_nonzero((compute_lengths(run_offsets) > 1) | multi_label)
    starts = run_offsets[list_runs].tolist()
    ends = run_offsets[list_runs + 1].tolist()
    for start, end in zip(starts, ends, strict=True):
        cells[line_indices[start]] = LabelList(labels[start:end])
    return text, cells.tolist()


LINES_FORMAT: FileFormat[None] = FileFormat(
    name="lines",
    reader=read_line_source,
    annotator_factory=lambda target, _: create_annotator(target, None),
)
FASTTEXT_FORMAT = LINES_FORMAT._replace(
    name="fasttext",
    reader=partial(read_line_source, label_extractor=_extract_fasttext_labels),
    has_labels=True,
    sniffer=lambda prefix, schema: prefix.startswith(_LABEL_PREFIX),
)
