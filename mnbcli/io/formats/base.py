"""The description of a file format, and the signatures of its functions."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from mnbcli.io.blocks import Block
from mnbcli.io.record_formatter import RecordFormatter
from mnbcli.io.schema import InputSchema
lazy from mnbcli.io.block_reader import ReaderContext
lazy from mnbcli.io.formats.annotation import AnnotationTarget, Annotator
lazy from mnbcli.io.formats.layout import SourceLayout
lazy from mnbcli.io.formats.mail.text_extraction import MailText

# A reader yields the layout and then the blocks. It yields None before a read that may block.
type ReaderItems[Details] = Iterator[Block | SourceLayout[Details] | None]
type FormatReader[Details] = Callable[[ReaderContext], ReaderItems[Details]]
type AnnotatorFactory[Details] = Callable[[AnnotationTarget, Details], Annotator]
type TextExtractor = Callable[[bytes, str, InputSchema], Sequence[str | MailText]]


class FileFormat[Details](NamedTuple):
    """The capabilities of a file format.

    Functions of other modules are wrapped in lambdas, so that a format is imported only if used.

    Attributes:
        reader: Splits a source into blocks. None if a whole file is one document.
        annotator_factory: Creates the writer of annotated copies from the layout's `details`.
        text_extractor: Returns the documents of a whole file, from its bytes and display name.
        output_format_name: The format of output files with `extensions`, if not `name`.
        has_exclusive_extensions: No other format may be written to a file with `extensions`.
        magic_bytes: The prefixes that identify a source in this format.
        sniffer: Returns whether the decoded start of a source is in this format.
    """

    name: str
    extensions: tuple[str, ...] = ()
    reader: FormatReader[Details] | None = None
    annotator_factory: AnnotatorFactory[Details] | None = None
    text_extractor: TextExtractor | None = None
    formatter_class: type[RecordFormatter] | None = None
    output_format_name: str = ""
    has_exclusive_extensions: bool = False
    has_columns: bool = False
    has_labels: bool = False
    is_mail: bool = False
    magic_bytes: tuple[bytes, ...] = ()
    sniffer: Callable[[str, InputSchema], bool] = lambda prefix, schema: False
