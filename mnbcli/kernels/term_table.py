# cython: infer_types=True
"""A hash table from terms to consecutive ids, with open addressing and linear probing.

A slot has 16 bytes: a 12-byte key and the id. A term of up to 12 bytes is its own key, padded with
zeros, so most lookups touch one cache line. The key of a longer term is its hash and its length,
and a match is verified against the stored term.
"""

import os
from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcmp, memcpy

Index: Any = cython.typedef(cython.Py_ssize_t)
Bytes: Any = cython.typedef(cython.const[cython.uchar][::1])
Positions: Any = cython.typedef(cython.const[uint32_t][::1])
BytePointer: Any = cython.typedef(cython.pointer[cython.const[cython.uchar]])
# `successor_id` is the id plus 1, so that zeroed memory is an empty slot.
Slot: Any = cython.struct(head=uint64_t, tail=uint32_t, successor_id=int32_t)

_SLOT_DTYPE = np.dtype([("head", np.uint64), ("tail", np.uint32), ("successor_id", np.int32)])
_INLINE_BYTES = cython.declare(cython.const[Index], 12)
# UTF-8 never uses the byte 0xFF, so the key of a long term differs from every inline key.
_LONG_TERM_TAG = cython.declare(cython.const[uint64_t], 0xFF)
_MULTIPLIER = cython.declare(uint64_t, 0x9E3779B97F4A7C15)
_MIN_SLOT_BITS = cython.declare(cython.const[cython.int], 8)
_GROUP_SIZE = cython.declare(cython.const[Index], 64)
# The 12 bytes from offset 12 - n are a mask of the first n bytes of a key.
_KEY_MASKS = cython.declare(cython.uchar[24], [0xFF] * 12 + [0] * 12)


@cython.final
@cython.cclass
class TermTable:
    """A set of terms, whose ids are in order of first occurrence. No term may contain NUL.

    Several threads may look up terms, but only one may use the table while terms are added.
    """

    size = cython.declare(Index, visibility="readonly")
    _slots: Slot[::1]
    _slot_bits: cython.int
    _seed: uint64_t  # random, to prevent crafted collisions. It does not affect the ids.
    # The LF-terminated terms in id order, and their byte offsets. Both have spare capacity.
    _lines: cython.uchar[::1]
    _offsets: Index[::1]

    def __init__(self, expected_size: Index = 0) -> None:
        self.size = 0
        self._seed = int.from_bytes(os.urandom(8))
        self._slot_bits = max(_MIN_SLOT_BITS, int(2 * expected_size).bit_length())
        self._slots = np.zeros(1 << self._slot_bits, _SLOT_DTYPE)
        self._lines = np.empty(1024, np.uint8)
        self._offsets = np.zeros(max(expected_size, _GROUP_SIZE) + _GROUP_SIZE + 1, np.intp)

    def get_lines(self, first_id: Index) -> tuple[np.ndarray, np.ndarray]:
        """Return the LF-terminated terms from `first_id`, and their offsets in the whole table."""
        lines = self._lines[self._offsets[first_id] : self._offsets[self.size]]
        return np.asarray(lines), np.asarray(self._offsets[first_id : self.size + 1])

    def resolve_ids(
        self, buffer: Bytes, starts: Positions, lengths: Positions, adds_terms: cython.bint
    ) -> np.ndarray:
        """Return the int32 id of each `buffer[start:start + length]`.

        An absent term is added if `adds_terms` is true, and otherwise has the id -1.
        """
        result = np.empty(len(starts), np.int32)
        ids: int32_t[::1] = result
        first: Index
        with cython.nogil:
            for first in range(0, len(starts), 64):
                self._resolve_group(buffer, starts, lengths, first, adds_terms, ids)
        return result

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _resolve_group(
        self,
        buffer: Bytes,
        starts: Positions,
        lengths: Positions,
        first: Index,
        adds_terms: cython.bint,
        ids: int32_t[::1],
    ) -> cython.int:
        """Set the ids of up to `_GROUP_SIZE` terms, from the index `first`."""
        keys = cython.declare(Slot[64])
        home_slots = cython.declare(Index[64])
        is_pending = cython.declare(cython.bint[64])
        count = min(_GROUP_SIZE, len(starts) - first)
        if adds_terms and 3 * (self.size + count) > 2 * len(self._slots):
            with cython.gil:
                self._double_slots()
        member: Index
        for member in range(count):
            start: Index = starts[first + member]
            length: Index = lengths[first + member]
            if length == 0 or start + length > len(buffer):
                with cython.gil:
                    raise IndexError("a term is empty or outside its buffer")
            term = cython.address(buffer[start])
            keys[member] = _compute_key(term, length, len(buffer) - start, self._seed)
            home_slots[member] = self._compute_home_slot(keys[member])
        # Most terms are short and in their home slot. This loop has no branch, so that its cache
        # misses overlap.
        for member in range(count):
            slot = self._slots[home_slots[member]]
            ids[first + member] = slot.successor_id - 1
            difference = (slot.head ^ keys[member].head) | (slot.tail ^ keys[member].tail)
            is_pending[member] = (difference != 0) | (lengths[first + member] > _INLINE_BYTES)
        for member in range(count):
            if not is_pending[member]:
                continue
            term = cython.address(buffer[starts[first + member]])
            length = lengths[first + member]
            slot_index = self._find_slot(keys[member], home_slots[member], term, length)
            if adds_terms and not self._slots[slot_index].successor_id:
                self._append_term(term, length)
                self._slots[slot_index] = keys[member]
                self._slots[slot_index].successor_id = self.size
            ids[first + member] = self._slots[slot_index].successor_id - 1
        return 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _find_slot(self, key: Slot, slot_index: Index, term: BytePointer, length: Index) -> Index:
        """Probe from `slot_index`, and return the slot of `term` or the first empty one."""
        while True:
            slot = self._slots[slot_index]
            if not slot.successor_id:
                return slot_index
            if (
                slot.head == key.head
                and slot.tail == key.tail
                and (
                    length <= _INLINE_BYTES
                    or self._matches_stored_term(slot.successor_id - 1, term, length)
                )
            ):
                return slot_index
            slot_index = (slot_index + 1) & (len(self._slots) - 1)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _compute_home_slot(self, key: Slot) -> Index:
        mixed = (key.head ^ self._seed) * _MULTIPLIER
        mixed = (mixed ^ (mixed >> 32)) + key.tail
        return cython.cast(Index, (mixed * _MULTIPLIER) >> (64 - self._slot_bits))

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _matches_stored_term(self, term_id: Index, term: BytePointer, length: Index) -> cython.int:
        start = self._offsets[term_id]
        if self._offsets[term_id + 1] - start - 1 != length:
            return False
        return memcmp(cython.address(self._lines[start]), term, length) == 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def _append_term(self, term: BytePointer, length: Index) -> cython.int:
        start = self._offsets[self.size]
        end = start + length
        if end >= len(self._lines):
            with cython.gil:
                self._lines = _extend_array(self._lines, 2 * end)
        if self.size + 1 >= len(self._offsets):
            with cython.gil:
                self._offsets = _extend_array(self._offsets, 2 * self.size)
        # This checked write precedes the copy, whose bounds it proves.
        self._lines[end] = ord("\n")
        memcpy(cython.address(self._lines[start]), term, length)
        self.size += 1
        self._offsets[self.size] = end + 1
        return 0

    @cython.cfunc
    def _double_slots(self) -> None:
        """Rehash the keys. The home slot is the hash's high bits, so the writes are sequential."""
        old_slots: Slot[::1] = self._slots
        self._slots = np.zeros(2 * len(old_slots), _SLOT_DTYPE)
        self._slot_bits += 1
        slot_mask = len(self._slots) - 1
        old_index: Index
        with cython.nogil:
            for old_index in range(len(old_slots)):
                slot = old_slots[old_index]
                if slot.successor_id:
                    slot_index = self._compute_home_slot(slot)
                    while self._slots[slot_index].successor_id:
                        slot_index = (slot_index + 1) & slot_mask
                    self._slots[slot_index] = slot


def _extend_array(values: object, size: Index) -> np.ndarray:
    """Return a copy of the buffer `values`, followed by uninitialized elements up to `size`."""
    source = np.asarray(values)
    extended = np.empty(size, source.dtype)
    extended[: len(source)] = source
    return extended


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _compute_key(term: BytePointer, length: Index, readable_bytes: Index, seed: uint64_t) -> Slot:
    """Return the key of `term`. The caller guarantees 0 < `length` <= `readable_bytes`."""
    key = cython.declare(Slot)
    key.successor_id = 0
    if length > _INLINE_BYTES:
        block: uint64_t = 0
        total = seed
        offset: Index
        for offset in range(0, length - 8, 8):
            memcpy(cython.address(block), term + offset, 8)
            total = _mix_bits(total ^ block) * _MULTIPLIER
        memcpy(cython.address(block), term + length - 8, 8)
        key.head = _mix_bits(_mix_bits(total) ^ block) | _LONG_TERM_TAG
        key.tail = cython.cast(uint32_t, length)
        return key
    # A copy of constant size followed by a mask has no branch that depends on `length`.
    padded = cython.declare(cython.uchar[12])
    if readable_bytes < _INLINE_BYTES:
        memcpy(padded, _KEY_MASKS + 12, 12)
        memcpy(padded, term, length)
        term = padded
    mask = cython.declare(Slot)
    memcpy(cython.address(key.head), term, 8)
    memcpy(cython.address(key.tail), term + 8, 4)
    memcpy(cython.address(mask.head), _KEY_MASKS + (12 - length), 8)
    memcpy(cython.address(mask.tail), _KEY_MASKS + (20 - length), 4)
    key.head &= mask.head
    key.tail &= mask.tail
    return key


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _mix_bits(value: uint64_t) -> uint64_t:
    value = (value ^ (value >> 32)) * cython.cast(uint64_t, 0xD6E8FEB86659FD93)
    return value ^ (value >> 32)
