"""The destination of a command's machine-readable records."""

from collections.abc import Callable, Iterable

from mnbcli.io.record_formatter import RecordFormatter, RecordTemplate
from mnbcli.io.sink import Sink


class Output:
    """An open sink and the formatter of the records that are written to it."""

    def __init__(
        self, path: str | None, sink: Sink, formatter: RecordFormatter, is_input_pipe: bool = False
    ) -> None:
        self.path = path
        self.sink = sink
        self.formatter = formatter
        self.is_input_pipe = is_input_pipe

    def write_records(
        self, format_header: Callable[[], bytes], batches: Iterable[tuple[int, RecordTemplate]]
    ) -> None:
        """Write the header, then each of `batches`, which are (first row number, records)."""
        # The process that writes to an input pipe may wait for the header before it sends data.
        # Otherwise the header is deferred, so that unreadable input produces no output.
        if self.is_input_pipe:
            self.sink.write(format_header())
        is_header_pending = not self.is_input_pipe
        for first_row_number, records in batches:
            header = format_header() if is_header_pending else b""
            self.sink.write(header + records.fill_row_numbers(first_row_number))
            is_header_pending = False
        self.sink.write(format_header() if is_header_pending else b"")
