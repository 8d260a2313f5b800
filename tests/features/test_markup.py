"""Extraction of the visible text from HTML."""

import pytest

from tests import reference
from tests.features.support import count_document_terms


@pytest.mark.parametrize(
    ("html", "visible_text"),
    [
        ('<div style="a:b"><p>caf&eacute;&nbsp;r&#233;f</P></div>', "café réf"),
        ("<style>p {color: red}</style>one<script>a < b</script>two<!-- <p> -->", "one two"),
        ("re<b>fund</b><br/>now<o:p></o:p><a href='x>y'>here</a>", "refund now here"),
        ("<!DOCTYPE html><html lang=en>&lt;b&gt; &nothing;", "b nothing"),
        ("a < b and c > d", "a b and c d"),
        (
            "a <b and c> d <jane@example.com> List<String>",
            "a b and c d jane@example.com list string",
        ),
        ("the <script> tag fails, AT&T", "the script tag fails at t"),
    ],
)
def test_html_is_tokenized_as_visible_text_unless_markup_is_kept(html, visible_text):
    # "<p" and "y>" are separate documents, so they must not form a tag.
    expected = count_document_terms(["x", visible_text, "p", "y"])
    assert count_document_terms(["x", html, "<p", "y>"]) == expected

    expected_terms = reference.count_terms(html, tokenizer_version=3, is_markup_kept=True)
    assert count_document_terms([html], is_markup_kept=True) == [expected_terms]
