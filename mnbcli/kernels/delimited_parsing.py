"""Splitting of delimited text, such as CSV, into rows and fields.

The grammar is that of a strict `csv.reader`, except that an escape character is literal text
unless it precedes a delimiter, a quote, a line terminator or another escape character.
"""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t
from cython.cimports.libc.string import memchr, memcpy, memset

Index: Any = cython.typedef(cython.Py_ssize_t)
Bytes: Any = cython.typedef(cython.const[cython.uchar][::1])

_LF = cython.declare(cython.uchar, 10)
_CR = cython.declare(cython.uchar, 13)
_SPACE = cython.declare(cython.uchar, 32)
_ESCAPE_MASK_BYTE = cython.declare(cython.uchar, 1)
_INITIAL_CAPACITY = 2**10
_MAX_DATA_BYTES = 2**31 - 3  # offsets are int32
_OUTSIDE = cython.declare(cython.int, 1)
_INSIDE = cython.declare(cython.int, -1)
_UNKNOWN = cython.declare(cython.int, 0)


@cython.final
@cython.cclass
class _OffsetList:
    """A growable int32 array."""

    values: int32_t[::1]
    size: Index

    def __init__(self) -> None:
        self.values = np.empty(_INITIAL_CAPACITY, np.int32)
        self.size = 0

    def to_array(self) -> np.ndarray:
        """Return the appended values."""
        return np.asarray(self.values)[: self.size]

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def append(self, value: Index) -> cython.int:
        """Append `value`, which fits in an int32."""
        if self.size == len(self.values):
            with cython.gil:
                self._double_capacity()
        self.values[self.size] = value
        self.size += 1
        return 0

    def _double_capacity(self) -> None:
        self.values = np.concatenate([self.values, np.empty(self.size, np.int32)])


@cython.final
@cython.cclass
class DelimitedParser:
    """A parser of `data` in one dialect. `quote` and `escape` are ASCII characters, or None."""

    _data: Bytes
    _size: Index
    _delimiter: cython.uchar
    # A dialect without a quote or an escape character has -1, which equals no byte.
    _quote: cython.schar
    _escape: cython.schar
    _should_skip_initial_space: cython.bint
    _position: Index
    # For each byte value, its next position as `_find_byte` last found it.
    _next_positions: Index[256]
    _contents: cython.uchar[::1]
    _content_size: Index

    def __init__(
        self,
        data: Bytes,
        delimiter: str,
        quote: str | None,
        should_skip_initial_space: bool,
        escape: str | None,
    ) -> None:
        if len(data) > _MAX_DATA_BYTES:
            raise OverflowError(f"data must have at most {_MAX_DATA_BYTES} bytes, got {len(data)}.")
        self._data = data
        self._size = len(data)
        self._delimiter = ord(delimiter)
        self._quote = ord(quote) if quote else -1
        self._escape = ord(escape) if escape else -1
        self._should_skip_initial_space = should_skip_initial_space

    def parse_rows(self) -> tuple[np.ndarray, ...]:
        """Return the arrays of a `dialect.ParsedRows`.

        After a quoting error, the row has no fields, and parsing resumes on the next line.
        """
        self._rewind()
        self._contents = np.empty(self._size, np.uint8)
        field_offsets: _OffsetList = _OffsetList()
        row_field_offsets: _OffsetList = _OffsetList()
        row_offsets: _OffsetList = _OffsetList()
        malformed_rows: _OffsetList = _OffsetList()
        first_field: Index
        is_valid: cython.bint
        has_field: cython.bint
        with cython.nogil:
            field_offsets.append(0)
            row_field_offsets.append(0)
            row_offsets.append(0)
            while self._position < self._size:
                first_field = field_offsets.size - 1
                is_valid = True
                has_field = not self._is_line_end(self._position)
                while has_field:
                    is_valid = self._parse_field()
                    field_offsets.append(self._content_size)
                    has_field = is_valid and self._skip_byte(self._delimiter)
                if not is_valid:
                    malformed_rows.append(row_offsets.size - 1)
                    field_offsets.size = first_field + 1
                    self._content_size = field_offsets.values[first_field]
                    self._position = self._find_line_end()
                self._skip_byte(_CR)
                self._skip_byte(_LF)
                row_field_offsets.append(field_offsets.size - 1)
                row_offsets.append(self._position)
        return (
            np.asarray(self._contents)[: self._content_size],
            field_offsets.to_array(),
            row_field_offsets.to_array(),
            row_offsets.to_array(),
            malformed_rows.to_array(),
        )

    def mask_escape_sequences(self) -> bytes:
        """Return the data with two bytes of no syntactic meaning for each escape sequence."""
        result = np.array(self._data)
        masked: cython.uchar[::1] = result
        position: Index = 0
        with cython.nogil:
            while position < self._size:
                if self._is_escape_sequence(position):
                    masked[position] = _ESCAPE_MASK_BYTE
                    position += 1
                    masked[position] = _ESCAPE_MASK_BYTE
                position += 1
        return result.tobytes()

    def get_unquoted_mask(self, is_row_start: cython.bint) -> np.ndarray:
        """Return, for each byte, whether it is certainly outside a quoted field.

        The data begins at the start of a line, and its escape sequences are masked. Unless
        `is_row_start`, that line may be inside a quoted field.

        A run of quotes of even length does not change the state. A run of odd length:

        - that is not at the start of a field is a closing quote or literal text, so the state
          after it is outside;
        - that is at the start of a field, and not at its end, can only be an opening quote;
        - that is at both the start and the end of a field toggles the state.

        The first quote of a run has the state before the run.
        """
        result = np.empty(self._size, np.uint8)
        is_outside: cython.uchar[::1] = result
        state: cython.int = _OUTSIDE if is_row_start else _UNKNOWN
        filled_size: Index = 0
        run_start: Index
        self._rewind()
        with cython.nogil:
            while filled_size < self._size:
                run_start = self._find_byte(self._quote)
                self._position = run_start
                while self._skip_byte(self._quote):
                    pass
                if run_start < self._size and (self._position - run_start) & 1 == 0:
                    continue
                # The range is within `is_outside`, because it ends at `_size` at most.
                memset(
                    cython.address(is_outside[filled_size]),
                    state == _OUTSIDE,
                    min(run_start + 1, self._size) - filled_size,
                )
                filled_size = run_start + 1
                if not self._follows_separator(run_start):
                    state = _OUTSIDE
                elif not self._is_field_end(self._position):
                    state = _INSIDE
                else:
                    state = -state
        return result.view(bool)

    def _rewind(self) -> None:
        self._position = 0
        self._content_size = 0
        byte: cython.int
        for byte in range(256):
            self._next_positions[byte] = -1

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _parse_field(self) -> cython.int:
        """Append the next field to the contents, and return whether it is well-formed."""
        while self._should_skip_initial_space and self._skip_byte(_SPACE):
            pass
        if self._skip_byte(self._quote):
            return self._parse_quoted_field()
        while True:
            self._copy_until(
                min(
                    self._find_byte(self._delimiter),
                    self._find_line_end(),
                    self._find_byte(self._escape),
                )
            )
            if self._is_field_end(self._position):
                return True
            self._copy_escaped_byte()
            # An escaped line terminator continues the row, so it requires another line.
            if self._position == self._size and self._is_line_end(self._position - 1):
                return False

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _parse_quoted_field(self) -> cython.int:
        """Like `_parse_field`, after an opening quote."""
        while True:
            self._copy_until(min(self._find_byte(self._quote), self._find_byte(self._escape)))
            if self._position == self._size:
                return False
            if not self._skip_byte(self._quote):
                self._copy_escaped_byte()
            elif self._position < self._size and self._data[self._position] == self._quote:
                self._copy_until(self._position + 1)
            else:
                return self._is_field_end(self._position)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _copy_escaped_byte(self) -> cython.int:
        """At an escape character, append the byte that it escapes, or else the character."""
        if self._is_escape_sequence(self._position):
            self._position += 1
        return self._copy_until(self._position + 1)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _copy_until(self, end: Index) -> cython.int:
        """Append the data from the current position to `end`, which is at most `_size`."""
        if end > self._position:
            # The contents have `_size` bytes, and `_content_size` never exceeds `_position`.
            memcpy(
                cython.address(self._contents[self._content_size]),
                cython.address(self._data[self._position]),
                end - self._position,
            )
            self._content_size += end - self._position
            self._position = end
        return 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _skip_byte(self, byte: cython.int) -> cython.int:
        """Consume the next byte if it equals `byte`, and return whether it did."""
        if self._position == self._size or self._data[self._position] != byte:
            return False
        self._position += 1
        return True

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _is_line_end(self, position: Index) -> cython.int:
        return self._data[position] == _LF or self._data[position] == _CR

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _is_field_end(self, position: Index) -> cython.int:
        if position == self._size:
            return True
        return self._data[position] == self._delimiter or self._is_line_end(position)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _follows_separator(self, position: Index) -> cython.int:
        """Return whether a field would start at `position`, if it is outside quotes."""
        if self._should_skip_initial_space:
            while position > 0 and self._data[position - 1] == _SPACE:
                position -= 1
        return position == 0 or self._is_field_end(position - 1)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _is_escape_sequence(self, position: Index) -> cython.int:
        if self._data[position] != self._escape or position + 1 == self._size:
            return False
        byte: cython.uchar = self._data[position + 1]
        return byte == self._escape or byte == self._quote or self._is_field_end(position + 1)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _find_line_end(self) -> Index:
        return min(self._find_byte(_LF), self._find_byte(_CR))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _find_byte(self, byte: cython.int) -> Index:
        """Return the position of the next `byte`, which is from -1 to 255, or else `_size`.

        The result is cached, so the data is searched only once for each byte value.
        """
        if byte < 0 or self._position == self._size:
            return self._size
        if self._next_positions[byte] < self._position:
            start: cython.p_const_uchar = cython.address(self._data[self._position])
            match = cython.cast(
                cython.p_const_uchar, memchr(start, byte, self._size - self._position)
            )
            self._next_positions[byte] = self._position + (match - start) if match else self._size
        return self._next_positions[byte]
