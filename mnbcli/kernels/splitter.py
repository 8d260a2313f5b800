# cython: infer_types=True
"""Loops over the characters of UTF-8 text, which find what to normalize and split it into tokens.

They take `flag_cache`, which holds the flags of each code point or 0 if they are not
yet known, and `compute_flags`, which returns the flags of a code point.
"""

from collections.abc import Callable
from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import uint32_t, uint64_t
from cython.cimports.libc.string import memcpy

Index: Any = cython.typedef(cython.Py_ssize_t)
Bytes: Any = cython.typedef(cython.const[cython.uchar][::1])
Indices: Any = cython.typedef(cython.const[cython.Py_ssize_t][::1])

# The bits of a character's flags. The public names below describe them.
_LETTER = cython.declare(cython.const[cython.int], 1)
_SYMBOL = cython.declare(cython.const[cython.int], 2)
_COMBINING_MARK = cython.declare(cython.const[cython.int], 4)
_UNSEGMENTED = cython.declare(cython.const[cython.int], 8)
_NEEDS_NORMALIZATION = cython.declare(cython.const[cython.int], 16)
_COMBINES_WITH_PREVIOUS = cython.declare(cython.const[cython.int], 32)
_CACHED = cython.declare(cython.const[cython.int], 64)

# A letter, number or mark, which forms one token with adjacent ones.
LETTER_FLAG = _LETTER
# A character that is a token by itself, such as an emoji or a currency sign.
SYMBOL_FLAG = _SYMBOL
COMBINING_MARK_FLAG = _COMBINING_MARK
# A letter of a script that has no spaces between words.
UNSEGMENTED_SCRIPT_FLAG = _UNSEGMENTED
# Normalization changes the character even in isolation.
NEEDS_NORMALIZATION_FLAG = _NEEDS_NORMALIZATION
# Normalization may compose or reorder the character with the previous one.
COMBINES_WITH_PREVIOUS_FLAG = _COMBINES_WITH_PREVIOUS

_ASCII_FLAGS = cython.declare(
    cython.uchar[128],
    [_LETTER if chr(code).isalnum() else _SYMBOL * (chr(code) in "!?$") for code in range(128)],
)
# Element 16 × a + b is 1 if a token ends, or starts, between characters with the flags a and b.
_ENDS_TOKEN = cython.declare(
    Index[256], [a != 0 and not a & b & _LETTER for a in range(16) for b in range(16)]
)
_STARTS_TOKEN = cython.declare(
    Index[256], [b != 0 and not a & b & _LETTER for a in range(16) for b in range(16)]
)
_BLOCK_BITS = cython.declare(cython.short[2048])
_BIT_INDICES = cython.declare(uint32_t[1024])
_BIT_COUNTS = cython.declare(Index[256])
_HIGH_BITS = cython.declare(uint64_t, 0x8080808080808080)


@cython.cfunc
def _fill_block_tables() -> None:
    """Fill the tables with which `_split_text` processes eight bytes at a time.

    `_BLOCK_BITS[256 * offset + byte]` is bit `offset` for a letter, 0 for a separator, and -1 for
    a special byte: a symbol or a non-ASCII one. `_BIT_COUNTS[mask]` is the number of set bits in
    `mask`, and `_BIT_INDICES[4 * mask:]` lists the first four.
    """
    value: Index
    offset: Index
    for value in range(256):
        is_special: cython.bint = value >= 0x80 or _ASCII_FLAGS[value] == _SYMBOL
        for offset in range(8):
            _BLOCK_BITS[256 * offset + value] = -1 if is_special else _ASCII_FLAGS[value] << offset
            if value >> offset & 1 and _BIT_COUNTS[value] < 4:
                _BIT_INDICES[4 * value + _BIT_COUNTS[value]] = offset
                _BIT_COUNTS[value] += 1


_fill_block_tables()


def lowercase_ascii(data: Bytes) -> np.ndarray:
    """Return a uint8 copy of `data` with the ASCII letters in lower case."""
    result = np.empty(len(data), np.uint8)
    if not len(data):
        return result
    lowercase: cython.uchar[::1] = result
    # Both arrays have len(data) bytes. Pointers make the loop vectorized, and 10 times as fast.
    source = cython.address(data[0])
    target = cython.address(lowercase[0])
    position: Index
    with cython.nogil:
        for position in range(len(data)):
            byte = source[position]
            target[position] = byte + 0x20 * (cython.cast(cython.uchar, byte - ord("A")) < 26)
    return result


def find_clusters(
    data: Bytes, flag_cache: cython.uchar[::1], compute_flags: Callable[[int], int]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the uint32 starts and lengths of the clusters that normalization may change.

    A cluster is a character with those that combine with it. The first may be an ASCII character,
    but not a space or a control character, such as the terminator of a text.
    """
    start_array = np.empty(len(data) // 2 + 1, np.uint32)
    length_array = np.empty(len(data) // 2 + 1, np.uint32)
    starts: uint32_t[::1] = start_array
    lengths: uint32_t[::1] = length_array
    callback = cython.cast(cython.p_void, compute_flags)
    count: Index = 0
    position: Index = 0
    cluster_end: Index = -1
    previous_start: Index = 0  # of the last non-ASCII character
    width: Index = 0
    with cython.nogil:
        while position < len(data):
            if data[position] < 0x80:
                position = _skip_ascii(data, position)
                continue
            flags = _read_flags(data, position, flag_cache, callback, cython.address(width))
            if flags & _COMBINES_WITH_PREVIOUS and cluster_end == position:
                lengths[count - 1] += width
                cluster_end += width
            elif flags & (_COMBINES_WITH_PREVIOUS | _NEEDS_NORMALIZATION):
                start = position
                if flags & _COMBINES_WITH_PREVIOUS and position and data[position - 1] > ord(" "):
                    start = previous_start if data[position - 1] >= 0x80 else position - 1
                cluster_end = position + width
                starts[count] = start
                lengths[count] = cluster_end - start
                count += 1
            previous_start = position
            position += width
    return start_array[:count], length_array[:count]


def split_texts(
    data: Bytes,
    text_ends: Indices,
    max_token_counts: Indices | None,
    flag_cache: cython.uchar[::1],
    compute_flags: Callable[[int], int],
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the starts, lengths, (n_texts + 1,) offsets and adjacency mask of the tokens.

    `text_ends` is the position of each text's terminator. `max_token_counts` limits the number of
    tokens of each text, unless it is None. The mask is true where a token and the next are
    adjacent characters of an unsegmented script.
    """
    # Pages that are not written use no memory.
    start_array = np.empty(len(data) + 1, np.uint32)
    length_array = np.empty(len(data) + 1, np.uint32)
    offset_array = np.zeros(len(text_ends) + 1, np.intp)
    adjacency_array = np.zeros(len(data) + 1, np.uint8)
    starts: uint32_t[::1] = start_array
    ends: uint32_t[::1] = length_array
    offsets: Index[::1] = offset_array
    is_adjacent: cython.uchar[::1] = adjacency_array
    callback = cython.cast(cython.p_void, compute_flags)
    count: Index = 0
    text_start: Index = 0
    text: Index
    token: Index
    with cython.nogil:
        for text in range(len(text_ends)):
            end = text_ends[text]
            if not text_start <= end < len(data):
                with cython.gil:
                    raise IndexError("a text is outside its buffer")
            count = _split_text(
                data, text_start, end, flag_cache, callback, starts, ends, is_adjacent, count
            )
            if max_token_counts is not None and count - offsets[text] > max_token_counts[text]:
                limit = offsets[text] + max(max_token_counts[text], 0)
                for token in range(max(limit - 1, 0), count):
                    is_adjacent[token] = False
                count = limit
            offsets[text + 1] = count
            text_start = end + 1
    start_array = start_array[:count]
    length_array = length_array[:count]
    length_array -= start_array
    return start_array, length_array, offset_array, adjacency_array[:count].view(np.bool)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
@cython.boundscheck(False)
def _split_text(
    data: Bytes,
    position: Index,
    end: Index,
    flag_cache: cython.uchar[::1],
    compute_flags: cython.p_void,
    starts: uint32_t[::1],
    ends: uint32_t[::1],
    is_adjacent: cython.uchar[::1],
    count: Index,
) -> Index:
    """Append the tokens of `data[position:end]` to the first `count`, and return the new count.

    Bounds: the caller checks that 0 <= `position` <= `end` < len(data). Every token starts at a
    different byte, so `closed_count` <= `count` <= `position`, and the outputs have
    len(data) + 1 elements. A block of eight bytes ends by `end`. With bounds checks, the
    loop takes 1.75 times as long.
    """
    closed_count: Index = count  # the number of tokens whose end is known
    token_flags: Index = 0  # those of the open token's first character, or 0 between tokens
    width: Index = 0
    while position < end:
        byte = data[position]
        if byte < 0x80 and position + 8 <= end and token_flags <= _LETTER:
            # Eight letters and separators are split in one step, which halves the time.
            letters = _find_ascii_letters(cython.address(data[position]))
            if letters >= 0:
                continued = (letters << 1 | token_flags) & 0xFF
                count += _write_positions(letters & ~continued, position, starts, count)
                closed_count += _write_positions(~letters & continued, position, ends, closed_count)
                token_flags = letters >> 7
                position += 8
                continue
        if byte < 0x80:
            flags: Index = _ASCII_FLAGS[byte]
            next_position = position + 1
        else:
            flags = _read_flags(data, position, flag_cache, compute_flags, cython.address(width))
            next_position = position + width
            if flags & _UNSEGMENTED:
                flags = _UNSEGMENTED
                if token_flags == _UNSEGMENTED:
                    is_adjacent[count - 1] = True
            elif flags & _COMBINING_MARK and token_flags == _UNSEGMENTED:
                position = next_position
                continue
            else:
                flags &= _LETTER | _SYMBOL
        # The position is always written, and retained only if a count advances. A branch here
        # would be mispredicted at almost every token.
        ends[closed_count] = position
        closed_count += _ENDS_TOKEN[16 * token_flags + flags]
        starts[count] = position
        count += _STARTS_TOKEN[16 * token_flags + flags]
        token_flags = flags
        position = next_position
    ends[closed_count] = end
    return count


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _find_ascii_letters(block: cython.pointer[cython.const[cython.uchar]]) -> Index:
    """Return a bit for each of eight bytes that is a letter or digit, or -1 if one is special."""
    bits: Index = 0
    offset: Index
    for offset in range(8):
        bits |= _BLOCK_BITS[256 * offset + block[offset]]
    return bits


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
@cython.boundscheck(False)
def _write_positions(mask: Index, base: uint32_t, target: uint32_t[::1], count: Index) -> Index:
    """Write `base` plus the index of each set bit to `target[count:]`, and return their number.

    Four values are always written, since no two set bits are adjacent. `_split_text` proves that
    `count` + 4 is within bounds.
    """
    values = cython.declare(uint32_t[4])
    index: Index
    for index in range(4):
        values[index] = base + _BIT_INDICES[4 * mask + index]
    memcpy(cython.address(target[count]), values, cython.sizeof(values))
    return _BIT_COUNTS[mask]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def _skip_ascii(data: Bytes, position: Index) -> Index:
    """Return the first position from `position` of a non-ASCII byte, or the end of `data`."""
    block: uint64_t = 0
    while position + 8 <= len(data):
        memcpy(cython.address(block), cython.address(data[position]), 8)
        if block & _HIGH_BITS:
            break
        position += 8
    while position < len(data) and data[position] < 0x80:
        position += 1
    return position


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def _read_flags(
    data: Bytes,
    position: Index,
    flag_cache: cython.uchar[::1],
    compute_flags: cython.p_void,
    width: cython.pointer[Index],
) -> cython.int:
    """Return the flags of the non-ASCII character at `position`, and set its `width` in bytes."""
    code_point: Index = data[position]
    if code_point < 0xE0:
        width[0] = 2
        code_point = (code_point & 0x1F) << 6 | data[position + 1] & 0x3F
    else:
        width[0] = 3 if code_point < 0xF0 else 4
        code_point = (code_point & 0x0F) << 6 | data[position + 1] & 0x3F
        code_point = code_point << 6 | data[position + 2] & 0x3F
        if width[0] == 4:
            code_point = code_point << 6 | data[position + 3] & 0x3F
    if not flag_cache[code_point]:
        with cython.gil:
            flag_cache[code_point] = cython.cast(object, compute_flags)(code_point) | _CACHED
    return flag_cache[code_point]
