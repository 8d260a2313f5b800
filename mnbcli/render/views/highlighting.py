"""A document's text, with each word highlighted by its contribution to the prediction."""

import math
import unicodedata
from collections.abc import Iterable

from rich.text import Text

from mnbcli.analysis.attribution import Attribution
from mnbcli.features.tokenizer_versions import TokenizerSpec, is_in_ranges
from mnbcli.render.views.components import (
    DIM_STYLE,
    NEGATIVE_STYLE,
    POSITIVE_STYLE,
    Renderables,
    collapse_whitespace,
    escape_text,
    to_single_line,
)
from mnbcli.render.views.display import Display

_MAX_LINES = 12
# The thresholds of highlight levels 1 and 2, as fractions of the largest absolute contribution.
_WEAK_THRESHOLD = 0.15
_STRONG_THRESHOLD = 0.5
# Negative levels are also underlined, for readers who cannot distinguish the two colours.
_STYLE_BY_LEVEL = {
    2: f"bold {POSITIVE_STYLE}",
    1: POSITIVE_STYLE,
    0: "",
    -1: f"underline {NEGATIVE_STYLE}",
    -2: f"bold underline {NEGATIVE_STYLE}",
}
_MARKER_BY_LEVEL = {2: "[++]", 1: "[+]", 0: "", -1: "[-]", -2: "[--]"}


def render_highlighted_document(
    text: str,
    attribution: Attribution,
    legend: tuple[str, str],
    tokenizer_spec: TokenizerSpec,
    display: Display,
) -> Renderables:
    """Yield the highlighted `text`, and `legend`: the captions of positive and negative words.

    On a display without colour, a marker follows each run of highlighted segments.
    """
    segments = _split_segments(truncate_document(text, display.width), tokenizer_spec)
    contributions = attribution.compute_segment_contributions(segments, tokenizer_spec)
    scale = compute_contribution_scale(contributions)
    levels = [_get_highlight_level(contribution, scale) for contribution in contributions]
    document = Text()
    for segment, level, next_level in zip(segments, levels, [*levels[1:], 0], strict=True):
        document.append(to_single_line(segment), _STYLE_BY_LEVEL[level])
        if not display.has_colour and level != next_level:
            document.append(_MARKER_BY_LEVEL[level])
    yield document

    positive_caption, negative_caption = legend
    if not display.has_colour:
        positive_caption = f"{_MARKER_BY_LEVEL[1]} {positive_caption}"
        negative_caption = f"{_MARKER_BY_LEVEL[-1]} {negative_caption}"
    yield Text.assemble(
        escape_text(positive_caption, _STYLE_BY_LEVEL[1]),
        ("  ·  ", DIM_STYLE),
        escape_text(negative_caption, _STYLE_BY_LEVEL[-1]),
    )


def compute_contribution_scale(contributions: Iterable[float]) -> float:
    """Return the largest finite absolute value in `contributions`, or 1 if none is above 0."""
    return max((abs(value) for value in contributions if math.isfinite(value)), default=0) or 1


def truncate_document(text: str, width: int) -> str:
    """Return `text` with whitespace collapsed, truncated to about `_MAX_LINES` lines of `width`."""
    max_length = _MAX_LINES * width
    # The slice bounds the work on a long text, and allows for the whitespace that is removed.
    collapsed = collapse_whitespace(text[: 8 * max_length])
    return collapsed if len(collapsed) <= max_length else collapsed[:max_length] + " …"


def _get_highlight_level(contribution: float, scale: float) -> int:
    """Return a level from -2 to 2, with the sign of `contribution`."""
    if abs(contribution) >= _STRONG_THRESHOLD * scale:
        level = 2
    elif abs(contribution) >= _WEAK_THRESHOLD * scale:
        level = 1
    else:
        level = 0
    return level if contribution > 0 else -level


def _split_segments(text: str, tokenizer_spec: TokenizerSpec) -> list[str]:
    """Split `text` into unnormalized words, and single characters otherwise.

    A character of an unsegmented script is a segment by itself. Combining marks and format
    characters join the preceding segment.
    """
    segments = [""]
    is_in_word = False
    for character in text:
        category = unicodedata.category(character)
        is_word_character = category[0] in "LN" and not is_in_ranges(
            character, tokenizer_spec.unsegmented_script_ranges
        )
        if category[0] == "M" or category == "Cf" or (is_word_character and is_in_word):
            segments[-1] += character
        else:
            segments.append(character)
            is_in_word = is_word_character
    return segments
