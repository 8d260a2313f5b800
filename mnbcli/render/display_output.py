"""An output that can also show rich tables, in the terminal or on an HTML page."""

from mnbcli.io.output import Output
from mnbcli.io.record_formatter import RecordFormatter
from mnbcli.io.sink import Sink
lazy from mnbcli.render.views.display import Display, TerminalDisplay


class DisplayOutput(Output):
    """An `Output` with a display: `page` if it is given, and otherwise the terminal."""

    def __init__(
        self,
        path: str | None,
        sink: Sink,
        formatter: RecordFormatter,
        is_input_pipe: bool = False,
        html_page: Display | None = None,
    ) -> None:
        super().__init__(path, sink, formatter, is_input_pipe)
        self.html_page = html_page

    @property
    def is_table(self) -> bool:
        """Whether results are rendered as tables instead of being written as records."""
        return self.formatter.format_name == "table" or self.is_html

    @property
    def is_html(self) -> bool:
        """Whether the display is an HTML page."""
        return self.html_page is not None

    def get_display(self) -> Display:
        """Return the HTML page if there is one, and otherwise a terminal display."""
        return self.html_page or self.create_terminal_display()

    def create_terminal_display(self) -> TerminalDisplay:
        """Return a terminal display that writes to the sink."""
        return TerminalDisplay(self.sink)
