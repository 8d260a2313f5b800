"""Normalization, validation and encoding of class labels.

A raw label is a label as written in the input. Raw labels with equal class keys are one class.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple
lazy import hashlib

import numpy as np

from mnbcli.features.label_parsing import (
    BRACKET_PAIRS,
    CANDIDATE_SEPARATORS,
    LABEL_SEPARATORS,
    find_compound_labels,
    parse_label_list,
    parse_object_labels,
    parse_quoted_items,
)
from mnbcli.features.ragged_array import RaggedArray
from mnbcli.features.tokenizer_versions import fold_text
from mnbcli.utils import limits
from mnbcli.utils.arrays import Array, find_nonzero
from mnbcli.utils.errors import MnbError, UsageError, WarningCallback, check_limit
from mnbcli.utils.message_format import format_list, format_option, quote_text

UNLABELLED_ID = -1
# A `str.translate` table. The joiners U+200C and U+200D are kept: they occur in words and emoji.
_INVISIBLE_CHARACTERS = dict.fromkeys(
    (0xAD, 0x200B, 0x200E, 0x200F, *range(0x202A, 0x202F), 0x2060, *range(0x2066, 0x206A), 0xFEFF)
)
_LIST_START_CHARACTERS = "[{<_"
_DATABASE_NULL = r"\N"
_NULL_LIKE_LABELS = ("null", "nan", "#n/a", "<na>")
# The characters by which near-duplicate labels differ.
_STRAY_CHARACTERS_REGEX = r"""[\s_"'\u200b-\u200f\ufeff]|(?<=\w)(?:\.0+|[.,;:])$"""
_WORD_REGEX = r"[^\W\d_]+|\d+"
_WORD_SEPARATOR_REGEX = r"(?<!\d)[\s_.-]+|[\s_.-]+(?!\d)"
# Shorter words, such as "spam" and "scam", often differ by one letter.
_MIN_TYPO_WORD_LENGTH = 5
_MULTI_LABEL_HINT = (
    f"Train with {format_option('multi_label')} to allow multiple labels per document, or with "
    f"{format_option('exact_labels')} to make each combination a class."
)


class LabelList(tuple[str, ...]):
    """The labels of one document, which JSON represents as an array."""


# A document's labels as read from the input: text, which is empty if it is unlabelled, or a list.
type LabelCell = str | LabelList


def serialize_cell(value: Any, as_json: bool = False) -> Any:
    """Serialize a `LabelList` as "a|b", or as JSON if that would not parse back to the same list.

    Any other value is returned unchanged.
    """
    if not isinstance(value, LabelList):
        return value
    joined = "|".join(value)
    contains_separator = any(
        separator in label for label in value for separator in LABEL_SEPARATORS
    )
    if as_json or contains_separator or joined[:1] + joined[-1:] in BRACKET_PAIRS:
        return json.dumps(value, ensure_ascii=False)
    return joined


def strip_label_cell(cell: LabelCell) -> LabelCell:
    """Strip the whitespace around a text cell. A list is returned unchanged."""
    return cell.strip() if isinstance(cell, str) else cell


class LabelConfig(NamedTuple):
    """How label cells are parsed and matched to classes."""

    is_exact: bool = False  # compare labels without normalization
    # The folded classes of a model whose tokenizer version has `normalizes_labels=False`. Its
    # fingerprints depend on their exact characters, and on `1.0` being distinct from `1`.
    legacy_class_keys: frozenset[str] = frozenset()
    is_multi_label: bool = False
    separator: str | None = None  # between the labels of a cell; None infers it
    class_keys: frozenset[str] = frozenset()  # of the model's classes, which are never split

    @classmethod
    def from_options(
        cls, is_exact: bool, is_multi_label: bool, separator: str | None
    ) -> LabelConfig:
        """Return the config for the user's options. Raise `UsageError` if they conflict."""
        if separator and not is_multi_label:
            raise UsageError(
                f"{format_option('label_separator')} requires {format_option('multi_label')}."
            )
        return cls(is_exact=is_exact, is_multi_label=is_multi_label, separator=separator)

    def get_class_key(self, label: str) -> str:
        """Return the normalized form that all raw labels of a class have in common."""
        if self.is_exact:
            return label
        key = fold_text(label)
        # pandas writes the integer 1 as 1.0 in a column that has missing values.
        is_integer = key.endswith(".0") and key[:-2].removeprefix("-").isdecimal()
        return key[:-2] if is_integer and not self.legacy_class_keys else key

    def parse_single_label(self, cell: LabelCell) -> str:
        """Return the label of `cell`, or "" if it has none. Raise `MnbError` if it has several."""
        text: str = serialize_cell(cell, as_json=True).strip()
        if self.is_exact or fold_text(text) in self.legacy_class_keys:
            return text
        text = self.clean_label(text)
        if text[:1] not in _LIST_START_CHARACTERS or (items := parse_label_list(text)) is None:
            return text
        labels = list(dict.fromkeys(filter(None, map(str.strip, items))))
        if len(labels) > 1:
            raise MnbError(
                f"Expected one label, got the list {quote_text(text)}.", _MULTI_LABEL_HINT
            )
        is_quoted_list = text[0] == "[" and parse_quoted_items(text[1:-1]) is not None
        if is_quoted_list or parse_object_labels(text) is not None:
            return labels[0] if labels else ""
        # One unquoted name, such as [urgent] or __label__a, is a label verbatim.
        return text

    def clean_label(self, label: str) -> str:
        """Strip `label` and, unless `is_exact`, remove invisible characters and a database null."""
        if self.is_exact:
            return label.strip()
        label = label.translate(_INVISIBLE_CHARACTERS).strip()
        return "" if label == _DATABASE_NULL else label


def hash_labels(labels: Sequence[str], config: LabelConfig) -> Array:
    """Return the 64-bit BLAKE2b hash of each label's class key, with shape (n_labels,)."""
    keys = (config.get_class_key(label).encode() for label in labels)
    digests = b"".join(hashlib.blake2b(key, digest_size=8).digest() for key in keys)
    return np.frombuffer(digests, "<u8")


def resolve_class_names(
    raw_label_counts: Iterable[tuple[str, int]],
    config: LabelConfig,
    existing_classes: Sequence[str] = (),
) -> dict[str, str]:
    """Map each raw label in the (raw label, document count) pairs to its class name.

    A class keeps its name in `existing_classes`, or else takes its most frequent raw label.
    """
    document_counts: Counter[str] = Counter()
    for raw_label, document_count in raw_label_counts:
        document_counts[raw_label] += document_count
    names_by_key = {config.get_class_key(name): name for name in existing_classes}
    ranked_labels = sorted(document_counts, key=lambda label: (-document_counts[label], label))
    return {
        label: names_by_key.setdefault(config.get_class_key(label), label)
        for label in ranked_labels
    }


def get_class_indices(class_names: Sequence[str], reference_classes: Sequence[str]) -> Array:
    """Return the index of each of `class_names` in `reference_classes`, or -1 if it is absent."""
    indices = {name: index for index, name in enumerate(reference_classes)}
    return np.array([indices.get(name, -1) for name in class_names], np.intp)


def check_compound_labels(
    classes: Sequence[str], new_classes: Sequence[str], warn: WarningCallback
) -> None:
    """Detect multi-label cells among the `new_classes` of a single-label model.

    Raise `MnbError` if two classes have the same parts in different orders. Call `warn` if the
    parts of a class are classes too, which is weaker evidence.
    """
    new_class_set = set(new_classes)
    composites: list[str] = []
    for separator in CANDIDATE_SEPARATORS:
        evidence = find_compound_labels(classes, separator)
        if new_class_set.intersection(evidence.permuted_pair):
            first_label, second_label = map(quote_text, evidence.permuted_pair)
            problem = f"{first_label} and {second_label} are multi-label cells."
            raise MnbError(problem, _MULTI_LABEL_HINT)
        composites += [name for name in evidence.composites if name in new_class_set]
    if composites:
        examples = format_list(composites, max_count=3)
        warn(f"{examples} may contain multiple labels. {_MULTI_LABEL_HINT}")


def find_null_like_labels(classes: Sequence[str]) -> list[str]:
    """Return the `classes` that may denote a missing value, such as "NaN"."""
    return [name for name in classes if name.casefold() in _NULL_LIKE_LABELS]


def find_near_duplicate_labels(classes: Sequence[str], new_classes: Sequence[str]) -> list[str]:
    """Return the groups of `classes`, flattened, that differ only as `spam.` and `spam` do.

    Only groups that include one of `new_classes` are returned.
    """
    groups: dict[str, list[str]] = {}
    for name in classes:
        groups.setdefault(re.sub(_STRAY_CHARACTERS_REGEX, "", name) or name, []).append(name)
    new_class_set = set(new_classes)
    return [
        name
        for group in groups.values()
        if len(group) > 1 and not new_class_set.isdisjoint(group)
        for name in group
    ]


def reject_label_typos(existing_classes: Sequence[str], labels: Sequence[str]) -> None:
    """Raise `MnbError` if a new class in `labels` looks like a typo for an existing class."""
    for label in sorted(set(labels) - set(existing_classes)):
        for class_name in existing_classes:
            if _is_typo(fold_text(label), fold_text(class_name)):
                raise MnbError(
                    f"The model is unchanged: the new label {quote_text(label)} may be a typo for "
                    f"{quote_text(class_name)}.",
                    f"Correct the label, or pass {format_option('allow_class_changes')} "
                    "to add the class.",
                )


def _is_typo(label: str, class_name: str) -> bool:
    """Return whether the names differ only in word separators, or by a typo in one word.

    A difference in a digit or in a short word, as between P1 and P2, is taken to be intentional.
    """
    label_words = re.findall(_WORD_REGEX, label)
    class_words = re.findall(_WORD_REGEX, class_name)
    if "".join(label_words) == "".join(class_words) and any(map(str.isalpha, label_words)):
        # Other punctuation is significant: C++ is not C#, and v1.2 is not v12.
        joined_label = re.sub(_WORD_SEPARATOR_REGEX, "", label)
        return joined_label == re.sub(_WORD_SEPARATOR_REGEX, "", class_name)
    if len(label_words) != len(class_words):
        return False
    differing_words = [
        (left, right) for left, right in zip(label_words, class_words, strict=True) if left != right
    ]
    if len(differing_words) != 1:
        return False
    left, right = differing_words[0]
    return (left + right).isalpha() and _is_word_typo(left, right)


def _is_word_typo(left: str, right: str) -> bool:
    """Return whether two different words are long, and at Damerau-Levenshtein distance 1."""
    effective_length = max(len(left), len(right))
    while left[:1] == right[:1]:
        left = left[1:]
        right = right[1:]
    if not (left and right) and left + right != "s":
        effective_length -= 2  # an extra final letter often makes another word: time, timer
    is_transposition = left[1::-1] + left[2:] == right
    if is_transposition and effective_length >= _MIN_TYPO_WORD_LENGTH - 1:
        return True
    is_single_edit = left[1:] in (right, right[1:]) or left == right[1:]
    return is_single_edit and effective_length >= _MIN_TYPO_WORD_LENGTH


def find_class_index(
    label: str, classes: Sequence[str], config: LabelConfig, option_name: str
) -> int:
    """Return the index of `label` in `classes`, or raise a `UsageError` about `option_name`."""
    class_keys = list(map(config.get_class_key, classes))
    key = config.get_class_key(label.strip())
    if key not in class_keys:
        raise UsageError(
            f"{format_option(option_name)}: unknown class {quote_text(label)}.",
            f"The classes are {format_list(classes, max_count=200)}.",
        )
    return class_keys.index(key)


def check_label_length(label: str) -> None:
    """Raise `MnbError` if `label` is longer than `MAX_LABEL_LENGTH`."""
    if len(label) > limits.MAX_LABEL_LENGTH:
        raise MnbError(
            f"The label {quote_text(label)} exceeds the limit of "
            f"{limits.MAX_LABEL_LENGTH:,} characters.",
            f"If it is document text, pass {format_option('label_column')} to select the labels.",
        )


def check_class_count(class_count: int) -> None:
    """Raise `MnbError` if `class_count` exceeds `MAX_CLASSES`."""
    hint = f"If the label column is wrong, pass {format_option('label_column')} to select another."
    check_limit(class_count, limits.MAX_CLASSES, "distinct labels", hint)


class LabelEncoder(dict[LabelCell, int]):
    """A mapping from cells to label ids, which index `raw_labels` and are assigned on lookup."""

    def __init__(self, config: LabelConfig) -> None:
        self.config = config
        self.raw_labels: list[str] = []
        # Each separator that was inferred, with the first cell that contained it.
        self.inferred_separators: dict[str, str] = {}
        self._label_hashes = np.zeros(0, np.uint64)

    def __missing__(self, cell: LabelCell) -> int:
        label = self.config.parse_single_label(cell)
        if label != cell:
            label_id = self[label]
        elif label:
            label_id = self._add_label(label)
        else:
            label_id = UNLABELLED_ID
        self[cell] = label_id
        return label_id

    def encode_labels(self, cells: Sequence[LabelCell]) -> tuple[Array, Array]:
        """Return the indices of the labelled `cells`, and the label id of each."""
        label_ids = np.fromiter(map(self.__getitem__, cells), np.intp, len(cells))
        labelled_rows = find_nonzero(label_ids != UNLABELLED_ID)
        return labelled_rows, label_ids.take(labelled_rows)

    def get_label_sets(self, label_ids: Array) -> RaggedArray | None:
        """Return None. A multi-label encoder returns the label set that each id denotes."""
        return None

    def get_hashes(self, label_ids: Array) -> Array:
        """Return the hash of each label. A fingerprint combines it with a content hash."""
        if new_labels := self.raw_labels[len(self._label_hashes) :]:
            self._label_hashes = np.append(self._label_hashes, hash_labels(new_labels, self.config))
        return self._label_hashes.take(label_ids)

    def _add_label(self, label: str) -> int:
        check_label_length(label)
        check_class_count(len(self.raw_labels) + 1)
        self.raw_labels.append(label)
        return len(self.raw_labels) - 1
