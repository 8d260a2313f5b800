"""Conventional column names, and the normalization and recognition of header names."""

import re
from collections.abc import Sequence

from mnbcli.features.tokenizer_versions import fold_text
from mnbcli.io.output_columns import (
    AUDIT_COLUMNS,
    COUNT_TABLE_ID_COLUMN,
    COUNT_TABLE_LABEL_COLUMN,
    MODEL_ID_COLUMN,
    PREDICTION_COLUMNS,
)
from mnbcli.io.schema import InputSchema

# A tier applies only if the header has no name from an earlier tier.
TEXT_COLUMN_NAME_TIERS = (
    ("text", "message", "body", "content", "review"),
    (
        *("description", "comment", "document", "article", "sentence", "tweet", "post", "sms"),
        *("question", "query", "utterance", "reviewtext", "messagetext", "messagebody"),
    ),
    (
        *("commenttext", "commentbody", "ticketdescription", "tickettext", "emailtext"),
        *("emailbody", "tweettext", "fulltext", "selftext"),
    ),
)
LABEL_COLUMN_NAME_TIERS = (
    ("label", "category", "class"),
    ("labels", "target", "topic", "intent", "sentiment", "tag"),
    ("tags", "cats"),
)
TITLE_COLUMN_NAMES = ("subject", "title")
# These are titles in a helpdesk export with a description column. In a table with a first-tier
# text column, they may be derived from the text.
HELPDESK_TITLE_COLUMN_NAMES = ("summary", "shortdescription", "ticketsubject")
# If there is no `id` column, the first of these that is present is used.
FALLBACK_ID_COLUMN_NAMES = (
    *("ticketid", "issuekey", "ticketnumber", "casenumber", "caseid", "issueid", "number"),
)
NON_LABEL_COLUMN_PATTERN = re.compile(r"\b(?:date|time|created|url)|[ _]id$", re.IGNORECASE)
_CONVENTIONAL_NAMES = {
    "id",
    *TITLE_COLUMN_NAMES,
    *(name for tier in TEXT_COLUMN_NAME_TIERS + LABEL_COLUMN_NAME_TIERS for name in tier),
}
# These are recognized only together with another recognized name.
_SECONDARY_NAMES = {*HELPDESK_TITLE_COLUMN_NAMES, *FALLBACK_ID_COLUMN_NAMES}
_IGNORED_CHARACTERS_PATTERN = re.compile(r"""[\s_\-.:#*"'\ufeff\u200b]+""")
_MAX_NAME_LENGTH = 999


def normalize_column_name(name: str) -> str:
    """Return the comparison key of `name`: case-folded, without spaces and separators."""
    return _IGNORED_CHARACTERS_PATTERN.sub("", fold_text(name)) or name.strip()


def is_annotation_column(name: str) -> bool:
    """Return whether `name` is a column that an annotated copy adds."""
    return name.strip() in (*PREDICTION_COLUMNS, *AUDIT_COLUMNS, MODEL_ID_COLUMN)


def count_recognized_names(header: Sequence[str], schema: InputSchema) -> int:
    """Return the number of names in `header` that are conventional or referenced by `schema`.

    All annotation columns together count as one.
    """
    referenced_names = {
        normalize_column_name(name) for name in schema.referenced_columns if not name.isdigit()
    }
    header_names = {normalize_column_name(name) for name in header if len(name) <= _MAX_NAME_LENGTH}
    recognized_names = (_CONVENTIONAL_NAMES | referenced_names) & header_names
    if recognized_names:
        recognized_names |= _SECONDARY_NAMES & header_names
    if any(map(is_annotation_column, header)):
        return len(recognized_names) + 1
    return len(recognized_names)


def is_count_table(header: Sequence[str], schema: InputSchema) -> bool:
    """Return whether the table is declared as counts, or has the header that `vectorize` writes."""
    if schema.options.input_format == "counts":
        return True
    leading_names = [name.strip() for name in header[:2]]
    has_vectorize_header = leading_names == [COUNT_TABLE_ID_COLUMN, COUNT_TABLE_LABEL_COLUMN]
    return has_vectorize_header and not schema.text_columns


def deduplicate_column_names(names: Sequence[str]) -> list[str]:
    """Return `names` made non-empty and unique with column numbers, as some formats require."""
    unique_names: dict[str, None] = {}
    for column_number, name in enumerate(names, 1):
        unique_name = name or f"column {column_number}"
        while unique_name in unique_names:
            unique_name = f"{unique_name} ({column_number})"
        unique_names[unique_name] = None
    return list(unique_names)
