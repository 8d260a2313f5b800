"""Removal of HTML tags, and decoding of character references.

Only the names of HTML elements are recognized, so `a < b`, `<jane@example.com>` and `List<String>`
remain text. `html.parser` would parse the last two as tags.
"""

from functools import cache
lazy import html
lazy from html.entities import html5

from mnbcli.features.substitution import replace_with_constant, replace_with_function
from mnbcli.features.text_buffer import TextBuffer
from mnbcli.utils.arrays import Array
lazy from mnbcli.kernels import markup as markup_kernels

# These tags can occur within a word, so they are deleted. All others are replaced by a space.
INLINE_TAGS = "b i u s em strong span font small big sub sup strike ins del mark tt wbr abbr bdi"
SEPARATING_TAGS = """
    br p div a td tr li img table tbody thead tfoot th ul ol dl dt dd h1 h2 h3 h4 h5 h6 hr html head
    body meta link base title blockquote pre code kbd samp var q cite center caption col colgroup
    form input button select option textarea label fieldset legend section article header footer
    nav main aside figure figcaption picture source video audio iframe frame frameset object
    embed param map area address details summary time noscript nobr svg path g xml
"""


def remove_html_markup(texts: TextBuffer) -> TextBuffer:
    """Return `texts` without tags and hidden content, and with character references decoded."""
    if b"<" not in texts.data and b"&" not in texts.data:
        return texts
    tag_texts, reference_texts = markup_kernels.find_candidate_texts(texts.data, texts.ends)
    if len(tag_texts):
        ranges = markup_kernels.find_tags(
            texts.data, texts.ends, tag_texts, _get_name_codes(SEPARATING_TAGS), True
        )
        texts = replace_with_constant(texts, *ranges, b" ")
        ranges = markup_kernels.find_tags(
            texts.data, texts.ends, tag_texts, _get_name_codes(INLINE_TAGS), False
        )
        texts = replace_with_constant(texts, *ranges, b"")
    if len(reference_texts):
        ranges = markup_kernels.find_references(texts.data, texts.ends, reference_texts)
        texts = replace_with_function(texts, *ranges, _decode_reference)
    return texts


@cache
def _get_name_codes(tag_names: str) -> Array:
    return markup_kernels.encode_tag_names(tag_names.split())


def _decode_reference(reference: str) -> str:
    """Return the characters for `reference`. An unknown name is returned unchanged."""
    if reference[1] == "#":
        return html.unescape(reference)
    # `html.unescape` would also decode the `&not` at the start of `&nothing;`.
    return html5.get(reference[1:], reference)
