"""The specification of the tokenizer and of Naive Bayes, in plain Python.

Property tests compare the package with it.
"""

import html
import math
import re
import unicodedata
from collections import Counter
from enum import Enum, auto
from html.entities import html5

from mnbcli.features.markup import INLINE_TAGS, SEPARATING_TAGS
from mnbcli.features.tokenizer_versions import TOKENIZER_SPECS

CHARACTER_VARIANTS = dict(zip("ıøłħٱىیکةە", "iolhاييكهه", strict=True))
_VIETNAMESE_MARKS = ("\u0309", "\u031b", "\u0323")
_ZERO_WIDTH_SPACE = "\u200b"
_CHAR_NGRAM_SIZE = 4

_TAG_END = r"""(?:\s*/?>|\s(?:nowrap|noshade)>|\s[^<>=]*=(?:"[^"<]*"|'[^'<]*'|[^<>])*+>)"""
_SEPARATING_NAME = "|".join([*SEPARATING_TAGS.split(), "(?:[ovwmx]|st1):[a-z]+"])
_SEPARATING_MARKUP = re.compile(
    rf"""</?(?:{_SEPARATING_NAME}){_TAG_END}
    | <(style|script){_TAG_END}(?:[^<]|<(?!/?\1))*+</\1\s*>
    | <!--(?:(?!<!--|-->).)*+-->
    | <(?:!doctype|\?xml|!\[(?:end)?if)[^<>]*>""",
    re.ASCII | re.DOTALL | re.IGNORECASE | re.VERBOSE,
)
_INLINE_TAG = re.compile(
    rf"</?(?:{'|'.join(INLINE_TAGS.split())}){_TAG_END}", re.ASCII | re.IGNORECASE
)
_CHARACTER_REFERENCE = r"&(?:[a-zA-Z][a-zA-Z0-9]{1,31}|#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6});"
# A text is searched for tags, or for references, only if it has one of these hints.
_TAG_HINT = r"<(?:[/!?]|[a-zA-Z](?:[a-zA-Z0-9]{11}|[a-zA-Z0-9]*(?:[ \t\r\n\f/>:]|\Z)))"
_REFERENCE_HINT = r"&(?:#|[a-zA-Z0-9]{12}|[a-zA-Z0-9]*(?:;|\Z))"

_HOST = r"[a-z0-9-]{1,63}+(?:\.[a-z0-9-]{1,63}+){0,8}+"
_TIME = r"[0-2]?\d:[0-5]\d(?::[0-6]\d(?:[.,]\d++)?+)?+(?:z|[+-][01]\d:?[0-5]\d)?+(?:[ap]m)?+"
_DATE = r"(?:19|20)\d\d([-/.])[01]?\d\1[0-3]?\d|[0-3]?\d([-/.])[0-3]?\d\2(?:19|20)\d\d"
# The name of the last matched group is the entity type.
_ENTITY = re.compile(
    rf"""(?<![a-z0-9])(?:
        (?:(?:{_DATE}|[0-3]?\d/[0-3]?\d/\d\d)(?:[t ]{_TIME})?+|{_TIME})(?![a-z0-9])(?P<time>)
      | (?:\d{{1,3}}\.){{3}}\d{{1,3}}(?!\.\d)(?::\d{{2,5}})?+(?![a-z0-9])(?P<ip>)
      | (?:(?:https?|ftp)://(?:[^/@\x00-\x20]{{1,200}}+@)?+(?:www\.)?+|(?-i:www)\.)
        (?P<link>{_HOST})[!#-&(-;=?-~]*+
      | (?:[0-9a-f]{{8}}-[0-9a-f]{{4}}-\d[0-9a-f]{{3}}-[0-9a-f]{{4}}-[0-9a-f]{{12}}
          | (?=[a-z]{{0,11}}\d)(?:[0-9a-f]{{12,}}+|(?=(?:[a-z]*+\d++){{3}})[a-z0-9]{{16,}}+)
        )(?![a-z0-9])(?P<id>)
      | (?P<name>[a-z]{{1,12}}+\+\+|[cf]\#)(?![a-z0-9+\#])
    ) | (?P<emoticon>[:;]-?(?:[()]|(?<![a-z0-9][:;])(?-i:[DPp])))(?![a-z0-9])""".encode(),
    re.IGNORECASE | re.VERBOSE,
)
_ENTITY_PREFIXES = {"time": b"<time>", "ip": b"<ip>", "id": b"<id>", "link": b"//"}
# The "@" of an email address, followed by its domain without any final dots or hyphens.
_EMAIL_DOMAIN = re.compile(rb"(?i)(?<=[a-z0-9])@[a-z0-9](?:[a-z0-9.-]{0,58}[a-z0-9])?")
_EMAIL_LOCAL_PART = re.compile(rb"(?i)[a-z0-9._+-]{1,60}\Z")
_MAX_URL_PADDING_BYTES = 18


class CharacterClass(Enum):
    """The role of a character in splitting text into tokens."""

    SEPARATOR = auto()
    LETTER = auto()
    COMBINING_MARK = auto()
    SYMBOL = auto()
    UNSEGMENTED = auto()  # a letter of a script that has no spaces between words


def remove_markup(text):
    """Return `text` without HTML tags and hidden content, and with references decoded."""
    has_references = re.search(_REFERENCE_HINT, text)
    if re.search(_TAG_HINT, text):
        text = _INLINE_TAG.sub("", _SEPARATING_MARKUP.sub(" ", text))
    return re.sub(_CHARACTER_REFERENCE, decode_reference, text) if has_references else text


def decode_reference(match):
    """Return the characters of a matched reference, or the match itself if its name is unknown."""
    reference = match[0]
    return html.unescape(reference) if "#" in reference else html5.get(reference[1:], reference)


def extract_entities(text):
    """Return `text` with spaces in place of its entities, and the list of their terms."""
    data = text.encode("utf-8", "surrogatepass")
    blanked = bytearray(data)
    terms = []
    for match in _ENTITY.finditer(data):
        entity_type = match.lastgroup
        padding_bytes = len(data) - len(match[0])
        is_whole_text = data.strip() == match[0] and padding_bytes <= _MAX_URL_PADDING_BYTES
        if entity_type == "link" and is_whole_text:
            continue
        blanked[match.start() : match.end()] = b" " * len(match[0])
        term = _ENTITY_PREFIXES.get(entity_type, b"") + match[entity_type].lower()
        terms.append(term.replace(b"-", b"") if entity_type == "emoticon" else term)
    for match in _EMAIL_DOMAIN.finditer(data):
        is_outside_url = blanked[match.start()] == ord("@")
        if is_outside_url and b"." in match[0]:
            start = _EMAIL_LOCAL_PART.search(data, 0, match.start()).start()
            blanked[start : match.end()] = b" " * (match.end() - start)
            terms.append(match[0].lower())
    return blanked.decode("utf-8", "surrogatepass"), [term.decode() for term in terms]


def is_optional_mark(character):
    """Return whether `character` is an accent, a Hebrew or Arabic vowel point, or a tatweel."""
    name = unicodedata.name(character, "")
    code_point = ord(character)
    accent_ranges = (0x300, 0x36F), (0x1AB0, 0x1ACE), (0x1DC0, 0x1DFF)
    is_accent = any(low <= code_point <= high for low, high in accent_ranges)
    is_vowel_point = (
        name.startswith(("HEBREW", "ARABIC"))
        and unicodedata.category(character) == "Mn"
        and code_point < 0x6E5
    )
    return is_accent or is_vowel_point or name == "ARABIC TATWEEL"


def fold_variants(text):
    """Remove optional marks, and map variant letters and digits to one form.

    The marks of Vietnamese vowels and the breve of й distinguish words, so they are retained.
    """
    folded = ""
    for cluster in re.findall("(?s).[\u0300-\u036f]*", unicodedata.normalize("NFD", text)):
        base = cluster[0]
        marks = cluster[1:]
        if base in "aeiouy" and (len(marks) > 1 or marks in _VIETNAMESE_MARKS):
            folded += cluster
        elif cluster.startswith("и\u0306"):
            folded += cluster[:2]
        elif base.isdecimal() and "ARABIC-INDIC" in unicodedata.name(base):
            folded += str(unicodedata.digit(base))
        elif not is_optional_mark(base):
            folded += CHARACTER_VARIANTS.get(base, base)
    return unicodedata.normalize("NFC", folded)


def is_ignorable(character, tokenizer_version):
    """Return whether `character` is a variation selector or a format character that is removed."""
    if "VARIATION SELECTOR" in unicodedata.name(character, ""):
        return True
    category = TOKENIZER_SPECS[tokenizer_version].get_category(character)
    return category == "Cf" and character != _ZERO_WIDTH_SPACE


def normalize_text(text, tokenizer_version):
    """Remove ignorable characters, and apply NFKC, case folding and variant folding."""
    text = "".join(
        character for character in text if not is_ignorable(character, tokenizer_version)
    )
    text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    return text if tokenizer_version == 1 else fold_variants(text)


def classify_character(character, tokenizer_version):
    """Return the `CharacterClass` of `character`."""
    spec = TOKENIZER_SPECS[tokenizer_version]
    category = spec.get_category(character)
    if category in ("So", "Sc") or character in "!?":
        return CharacterClass.SYMBOL
    if category[0] == "M":
        return CharacterClass.COMBINING_MARK
    if category[0] not in "LN":
        return CharacterClass.SEPARATOR
    is_unsegmented_script = any(
        low <= ord(character) <= high for low, high in spec.unsegmented_script_ranges
    )
    if is_unsegmented_script and category != "Nd":
        return CharacterClass.UNSEGMENTED
    return CharacterClass.LETTER


_TOKEN_CONTINUATIONS = {  # (class of the current token, class of the next character)
    (CharacterClass.LETTER, CharacterClass.LETTER),
    (CharacterClass.LETTER, CharacterClass.COMBINING_MARK),
    (CharacterClass.UNSEGMENTED, CharacterClass.COMBINING_MARK),
}


def split_tokens(text, tokenizer_version):
    """Return a list of [token, is_adjacent].

    `is_adjacent` is true for an unsegmented token that directly follows another.
    """
    tokens = []
    token_class = CharacterClass.SEPARATOR
    for character in normalize_text(text, tokenizer_version):
        character_class = classify_character(character, tokenizer_version)
        if (token_class, character_class) in _TOKEN_CONTINUATIONS:
            tokens[-1][0] += character
            continue
        if character_class is not CharacterClass.SEPARATOR:
            is_adjacent = character_class is token_class is CharacterClass.UNSEGMENTED
            tokens.append([character, is_adjacent])
        if character_class is CharacterClass.COMBINING_MARK:
            token_class = CharacterClass.LETTER
        else:
            token_class = character_class
    return tokens


def remove_stop_words(tokens, stop_words):
    """Return `tokens` without `stop_words`. The token after a stop word is not adjacent."""
    remaining = []
    follows_stop_word = False
    for token, is_adjacent in tokens:
        if token not in stop_words:
            remaining.append((token, is_adjacent and not follows_stop_word))
        follows_stop_word = token in stop_words
    return remaining


def join_tokens(tokens):
    """Return the n-gram of `tokens`, with a space before each one that is not adjacent."""
    ngram = tokens[0][0]
    for token, is_adjacent in tokens[1:]:
        ngram += token if is_adjacent else " " + token
    return ngram


def list_char_ngrams(token):
    """Return the character n-gram terms of `token`. Tokens of 3 to 64 bytes have them."""
    if not 2 < len(token.encode()) <= 64:
        return []
    padded = f"_{token}_"
    return ["~" + padded[start : start + _CHAR_NGRAM_SIZE] for start in range(len(token) - 1)]


def count_terms(
    text,
    ngrams=1,
    binary=False,
    stop_words=(),
    has_start_tokens=False,
    has_char_ngrams=False,
    tokenizer_version=2,
    is_markup_kept=False,
):
    """Return a Counter of the terms of `text`, with n-grams of up to `ngrams` tokens."""
    text = text.replace("\0", " ")
    if tokenizer_version >= 2 and not is_markup_kept:
        text = remove_markup(text)
    entities = []
    if tokenizer_version >= 3:
        text, entities = extract_entities(text)
    tokens = remove_stop_words(split_tokens(text, tokenizer_version), stop_words)
    term_counts = Counter(entities)
    # Bigrams of adjacent tokens are always counted: they approximate words in unsegmented scripts.
    for size in range(1, max(2, ngrams) + 1):
        for start in range(len(tokens) - size + 1):
            ngram = join_tokens(tokens[start : start + size])
            if size <= ngrams or " " not in ngram:
                term_counts[ngram] += 1
            if has_start_tokens and start == 0 and size <= min(2, ngrams):
                term_counts["^" + ngram] += 1
    if has_char_ngrams:
        for token, _ in tokens:
            term_counts.update(list_char_ngrams(token))
    return Counter(set(term_counts)) if binary else term_counts


def compute_log_probs(samples, text, alpha, **tokenizer_options):
    """Return {label: log P(label | text)} under multinomial Naive Bayes fitted to `samples`.

    Return None if `text` has no term in the vocabulary, or has probability 0 in every class.
    """
    class_counts = Counter(label for _, label in samples)
    term_counts_by_class = {label: Counter() for label in class_counts}
    for document, label in samples:
        term_counts_by_class[label] += count_terms(document, **tokenizer_options)
    vocabulary = set().union(*term_counts_by_class.values())
    text_counts = {
        term: count
        for term, count in count_terms(text, **tokenizer_options).items()
        if term in vocabulary
    }
    log_joint = {}
    for label, term_counts in term_counts_by_class.items():
        log_joint[label] = math.log(class_counts[label] / len(samples))
        denominator = term_counts.total() + alpha * len(vocabulary)
        for term, count in text_counts.items():
            numerator = term_counts[term] + alpha
            if numerator:
                log_joint[label] += count * math.log(numerator / denominator)
            else:
                log_joint[label] = -math.inf
    max_log_joint = max(log_joint.values())
    if not text_counts or max_log_joint == -math.inf:
        return None
    shifted_sum = sum(math.exp(value - max_log_joint) for value in log_joint.values())
    log_evidence = max_log_joint + math.log(shifted_sum)
    return {label: value - log_evidence for label, value in log_joint.items()}
