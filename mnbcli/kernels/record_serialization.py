"""Assembly of output records from columns of byte strings and numbers.

Each function first checks its arguments and computes an upper bound of its output's size. It then
writes through pointers, which saves a fifth of the time of formatting log-probabilities.
"""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import fabs, isfinite, isnan, rint
from cython.cimports.libc.stdint import uint64_t
from cython.cimports.libc.string import memchr, memcpy

Index: Any = cython.typedef(cython.Py_ssize_t)
Bytes: Any = cython.typedef(cython.const[cython.uchar][::1])
Offsets: Any = cython.typedef(cython.const[cython.Py_ssize_t][::1])
Indices: Any = cython.typedef(cython.const[cython.Py_ssize_t][:])
Floats: Any = cython.typedef(cython.const[cython.double][::1])

# A sign, the 20 digits of a uint64, a decimal point and six decimals.
_MAX_NUMBER_BYTES = cython.declare(Index, 28)
_MAX_MAGNITUDE = cython.declare(cython.double, 2.0**63)
_ZERO = cython.declare(cython.uchar, 48)
_MINUS = cython.declare(cython.uchar, 45)
_POINT = cython.declare(cython.uchar, 46)
_DIGIT_PAIRS = cython.declare(
    cython.uchar[200], [ord(digit) for number in range(100) for digit in f"{number:02}"]
)


def join_columns(columns: list[Any], row_count: Index) -> tuple[np.ndarray, np.ndarray]:
    """Return the contents and offsets of rows that each concatenate one string of every column.

    A column is (contents, offsets, indices). Its string in row i is number `indices[i]` of those
    that `offsets` delimit in `contents`. A negative index counts from the last string.
    """
    contents: Bytes
    offsets: Offsets
    indices: Indices
    row: Index
    index: Index
    length: Index
    row_sizes = np.zeros(row_count, np.intp)
    sizes: Index[::1] = row_sizes
    for contents, offsets, indices in columns:
        with cython.nogil:
            for row in range(row_count):
                index = indices[row] + (len(offsets) - 1 if indices[row] < 0 else 0)
                sizes[row] += _get_checked_length(offsets[index], offsets[index + 1], len(contents))
    row_offsets = np.cumulative_sum(row_sizes, include_initial=True)
    result = np.empty(row_offsets[row_count], np.uint8)
    output: cython.p_uchar = _get_address(result)
    positions: Index[::1] = row_offsets.copy()
    source: cython.p_uchar
    for contents, offsets, indices in columns:
        source = _get_address(contents)
        with cython.nogil:
            for row in range(row_count):
                index = indices[row] + (len(offsets) - 1 if indices[row] < 0 else 0)
                length = offsets[index + 1] - offsets[index]
                positions[row] += _copy_bytes(
                    output + positions[row], source + offsets[index], length
                )
    return result, row_offsets


def format_number_lists(
    values: Floats,
    row_offsets: Offsets,
    keys: tuple[Any, ...],
    separator: Bytes,
    has_decimals: cython.bint,
    infinity_text: Bytes,
    nan_text: Bytes,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the contents and offsets of rows that each list a range of `values`.

    Each value follows its string of `keys`, a column as for `join_columns` with no negative index.
    It is rounded to six decimals or to an integer, and has no negative zero.
    """
    key_contents: Bytes = keys[0]
    key_offsets: Offsets = keys[1]
    key_indices: Indices = keys[2]
    max_value_bytes: Index = max(_MAX_NUMBER_BYTES, len(infinity_text), len(nan_text))
    capacity: Index = len(values) * (len(separator) + max_value_bytes)
    row: Index
    entry: Index
    key: Index
    with cython.nogil:
        for row in range(len(row_offsets) - 1):
            _get_checked_length(row_offsets[row], row_offsets[row + 1], len(values))
        for entry in range(len(values)):
            key = key_indices[entry]
            capacity += _get_checked_length(
                key_offsets[key], key_offsets[key + 1], len(key_contents)
            )
    result = np.empty(capacity, np.uint8)
    result_offsets = np.zeros(len(row_offsets), np.intp)
    output_offsets: Index[::1] = result_offsets
    start: cython.p_uchar = _get_address(result)
    output: cython.p_uchar = start
    key_bytes: cython.p_uchar = _get_address(key_contents)
    separator_bytes: cython.p_uchar = _get_address(separator)
    infinity_bytes: cython.p_uchar = _get_address(infinity_text)
    nan_bytes: cython.p_uchar = _get_address(nan_text)
    with cython.nogil:
        for row in range(len(row_offsets) - 1):
            for entry in range(row_offsets[row], row_offsets[row + 1]):
                if entry > row_offsets[row]:
                    output += _copy_bytes(output, separator_bytes, len(separator))
                key = key_indices[entry]
                output += _copy_bytes(
                    output, key_bytes + key_offsets[key], key_offsets[key + 1] - key_offsets[key]
                )
                if isfinite(values[entry]):
                    output += _write_number(output, values[entry], has_decimals)
                elif isnan(values[entry]):
                    output += _copy_bytes(output, nan_bytes, len(nan_text))
                else:
                    output += _copy_bytes(output, infinity_bytes, len(infinity_text))
            output_offsets[row + 1] = output - start
    return result[: output - start], result_offsets


def replace_placeholders(template: Bytes, placeholder: cython.uchar, numbers: Indices) -> bytes:
    """Return `template` with each byte `placeholder` replaced by the next of `numbers`."""
    result = np.empty(len(template) + len(numbers) * _MAX_NUMBER_BYTES, np.uint8)
    output: cython.p_uchar = _get_address(result)
    source: cython.p_uchar = _get_address(template)
    end: cython.p_uchar = source + len(template)
    match: cython.p_uchar
    size: Index = 0
    index: Index
    with cython.nogil:
        for index in range(len(numbers)):
            match = cython.cast(cython.p_uchar, memchr(source, placeholder, end - source))
            if not match:
                raise ValueError("template has fewer placeholders than there are numbers.")
            size += _copy_bytes(output + size, source, match - source)
            size += _write_number(output + size, numbers[index], False)
            source = match + 1
        size += _copy_bytes(output + size, source, end - source)
    return result[:size].tobytes()


@cython.cfunc
def _get_address(data: Bytes) -> cython.p_uchar:
    """Return the address of `data`, or any valid address if it is empty."""
    return cython.cast(cython.p_uchar, cython.address(data[0])) if len(data) else _DIGIT_PAIRS


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def _get_checked_length(start: Index, end: Index, size: Index) -> Index:
    if not 0 <= start <= end <= size:
        raise IndexError("The offsets are not sorted, or are not within the data.")
    return end - start


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _copy_bytes(output: cython.p_uchar, source: cython.p_uchar, length: Index) -> Index:
    if length == 1:
        output[0] = source[0]
    elif length:
        memcpy(output, source, length)
    return length


@cython.cfunc
@cython.nogil
@cython.cdivision(True)
@cython.exceptval(-1, check=False)
def _write_number(output: cython.p_uchar, value: cython.double, has_decimals: cython.bint) -> Index:
    """Write the finite `value` in at most `_MAX_NUMBER_BYTES`, and return its length."""
    magnitude: cython.double = fabs(value)
    if magnitude >= _MAX_MAGNITUDE:
        raise OverflowError("The magnitude of a number must be less than 2**63.")
    whole: uint64_t = 0
    millionths: uint64_t = 0
    # The divisors are literals, which the compiler replaces with multiplications.
    if has_decimals:
        if magnitude * 1_000_000 >= _MAX_MAGNITUDE:
            whole = cython.cast(cython.longlong, magnitude)
        millionths = cython.cast(cython.longlong, rint((magnitude - whole) * 1_000_000))
        whole += millionths // 1_000_000
        millionths %= 1_000_000
    else:
        whole = cython.cast(cython.longlong, rint(magnitude))
    output[0] = _MINUS
    length: Index = 1 if value < 0 and (whole or millionths) else 0
    length += _write_integer(output + length, whole)
    if not has_decimals:
        return length
    output[length] = _POINT
    memcpy(output + length + 1, _DIGIT_PAIRS + 2 * (millionths // 10_000), 2)
    memcpy(output + length + 3, _DIGIT_PAIRS + 2 * (millionths // 100 % 100), 2)
    memcpy(output + length + 5, _DIGIT_PAIRS + 2 * (millionths % 100), 2)
    return length + 7


@cython.cfunc
@cython.inline
@cython.nogil
@cython.cdivision(True)
@cython.exceptval(check=False)
def _write_integer(output: cython.p_uchar, value: uint64_t) -> Index:
    """Write the at most 20 digits of `value`, and return their number."""
    length: Index = 1
    remaining: uint64_t = value
    while remaining >= 10:
        remaining //= 10
        length += 1
    index: Index
    for index in range(length - 1, -1, -1):
        output[index] = _ZERO + value % 10
        value //= 10
    return length
