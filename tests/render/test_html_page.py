"""HTML output (`-o FILE.html`), which must escape all input data."""

from html.parser import HTMLParser
from pathlib import Path

import pytest

from tests.helpers import make_csv, write_file
from tests.training_cache import write_cached_model

MARKUP_TEXT = (
    '<script>alert(1)</script> <img src=x onerror="alert(2)"> </td></p><evil a="b"> &lt; <!--'
)
MARKUP_LABELS = ('<marquee>"x"</marquee>', "</title></style><iframe src=//example.com>")
MARKUP_FILE_NAME = "<b onclick=x>.csv"

ALLOWED_TAGS = {
    *("html", "head", "meta", "title", "style", "body", "h1", "h2", "h3", "p", "span", "div"),
    *("table", "thead", "tbody", "tr", "th", "td", "details", "summary"),
    *("svg", "rect", "line", "text", "polygon", "polyline", "path"),
}
ALLOWED_ATTRIBUTES = {
    *("lang", "charset", "name", "content", "http-equiv", "class", "dir", "role"),
    *("x", "y", "x1", "x2", "y1", "y2", "width", "height", "points", "d", "fill"),
    *("opacity", "viewbox", "preserveaspectratio", "aria-hidden"),
}
ALLOWED_CSS_CLASSES = {
    *("bold", "italic", "underline", "dim", "cyan", "green", "magenta", "red", "yellow"),
    *("left", "right", "indented", "finding", "bar", "line", "matrix", "end"),
}


class ParsedPage(HTMLParser):
    """The tag names, (name, value) attributes and text of the HTML file at `path`."""

    def __init__(self, path):
        super().__init__()
        self.tags = []
        self.attributes = []
        self.text = ""
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        """Record an element and its attributes."""
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        """Record a text node."""
        self.text += data

    def handle_comment(self, data):
        """Record a comment as a tag that is not in `ALLOWED_TAGS`."""
        self.tags.append("comment")


def make_markup_table():
    """Return a CSV table with markup in every cell, and one mislabelled row for `audit`."""
    rows = [
        (f"<u id={index}>", f"{MARKUP_TEXT} w{index % 2} v{index}x", MARKUP_LABELS[index % 2])
        for index in range(40)
    ]
    rows.append(("<s>", f"{MARKUP_TEXT} w0 w0", MARKUP_LABELS[1]))
    return make_csv(rows, ("id", "text", "label"))


@pytest.mark.parametrize(
    "train_options", [[], ["--tune"], ["--multi-label", "--label-separator=^"]]
)
@pytest.mark.parametrize("subcommand", ["evaluate", "explain", "inspect", "audit", "report"])
def test_markup_in_input_is_escaped(cli, subcommand, train_options):
    table = make_markup_table()
    path = write_file(MARKUP_FILE_NAME, table)
    write_cached_model(MARKUP_FILE_NAME, table, "--keep-markup", *train_options)
    multilabel_options = train_options if "--multi-label" in train_options else []
    arguments_by_subcommand = {
        "evaluate": [path],
        "explain": [path],
        "inspect": [],
        "audit": [path, "--all", *multilabel_options],
        "report": [path, "--by", "id", *multilabel_options[1:]],  # only the separator
    }

    cli(subcommand, *arguments_by_subcommand[subcommand], "-o", "page.html")

    page = ParsedPage("page.html")
    assert set(page.tags) <= ALLOWED_TAGS
    assert page.tags.count("style") == 1
    assert {name for name, _ in page.attributes} <= ALLOWED_ATTRIBUTES
    class_attributes = [value for name, value in page.attributes if name == "class"]
    assert set(" ".join(class_attributes).split()) <= ALLOWED_CSS_CLASSES
    assert all(label in page.text for label in MARKUP_LABELS)
    if subcommand not in ("inspect", "report"):
        assert MARKUP_TEXT in page.text
    assert "finding" in class_attributes
    assert "url(" not in page.text
    assert Path("page.html").read_text().endswith("</html>\n")


def test_page_contains_model_name_without_its_directory(cli, trained, tmp_path):
    cli("inspect", "-m", tmp_path / "model.joblib", "-o", "page.htm")

    text = ParsedPage("page.htm").text
    assert "model.joblib" in text
    assert str(tmp_path) not in text
