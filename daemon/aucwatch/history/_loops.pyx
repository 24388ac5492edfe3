# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""The loops that cost a label the most. `loops.py` says what each must give."""

from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

import numpy as np

cdef enum:
    ARRAY = 0x90
    NIL = 0xC0
    FLOAT = 0xCB

ctypedef const uint8_t *Place


cdef inline uint64_t big_endian(Place at, int size) noexcept:
    cdef uint64_t value = 0
    cdef int index
    for index in range(size):
        value = value << 8 | at[index]
    return value


cdef inline double number(Place at) noexcept:
    cdef uint64_t bits = big_endian(at, 8)
    cdef double value
    memcpy(&value, &bits, 8)
    return value


cdef Place skip(Place at, Place end, int64_t values) except NULL:
    """The place after so many values."""
    cdef uint8_t kind
    cdef int width
    cdef int64_t size
    while values:
        if at == end:
            raise ValueError("a page is cut short")
        kind, size = at[0], 0
        at += 1
        values -= 1
        if 0x80 <= kind < 0xA0:  # A short map or array.
            values += (kind & 15) * (2 if kind < ARRAY else 1)
        elif 0xA0 <= kind < NIL:  # A short text.
            size = kind & 31
        elif 0xCA <= kind <= 0xD3:  # A number.
            size = 1 << ((kind - 0xC8 if kind <= FLOAT else kind - 0xCC) & 3)
        elif 0xC4 <= kind < 0xE0:  # Its length comes first.
            if 0xC6 < kind < 0xD9:
                raise ValueError("a page has an unknown type")
            width = 1 << (kind - 0xC4 if kind < 0xD9 else kind - 0xD9 if kind < 0xDC else 1 + (kind & 1))
            if end - at < width:
                raise ValueError("a page is cut short")
            if kind < 0xDC:
                size = big_endian(at, width)
            else:
                values += big_endian(at, width) * (1 if kind < 0xDE else 2)
            at += width
        if end - at < size or end - at < values:
            raise ValueError("a page is cut short")
        at += size
    return at


def pick(list pages not None, const int64_t[:] rows not None):
    cdef list cells = []
    cdef bytes page, last = None
    cdef Place start, end, at = NULL
    cdef int64_t row, reached = 0
    cdef Py_ssize_t index
    if len(pages) != rows.shape[0]:
        raise ValueError("each page needs one row")
    for index in range(rows.shape[0]):
        page, row = pages[index], rows[index]
        start = page
        end = start + len(page)
        if start == end or start[0] & 0xF0 != ARRAY or not 0 <= row < start[0] & 15:
            raise ValueError("a page lacks an entry")
        if page is not last or row < reached:
            at, reached, last = start + 1, 0, page
        start = skip(at, end, row - reached)
        at, reached = skip(start, end, 1), row + 1
        cells.append((<const char *>start)[:at - start])
    return cells


def plain_predictions(list cells not None):
    ids, numbers, versions = np.empty(len(cells), object), np.zeros((3, len(cells))), np.zeros(len(cells), np.int64)
    unread = np.ones(len(cells), np.uint8)
    cdef uint8_t[::1] has_more = unread
    cdef object[::1] id_of = ids
    cdef double[:, ::1] number_of = numbers
    cdef int64_t[::1] version_of = versions
    cdef bytes cell
    cdef Place start, end, text, time, version, score, rest
    cdef Py_ssize_t index
    for index in range(len(cells)):
        cell = cells[index]
        start = cell
        end = start + len(cell)
        if end - start < 3 or not ARRAY + 6 <= start[0] < ARRAY + 16 or start[1] != 0:
            continue
        if not (0xA0 <= start[2] < NIL or 0xD9 <= start[2] <= 0xDB):
            continue
        text = start + 3 + (0 if start[2] < NIL else 1 << (start[2] - 0xD9))
        time = skip(start + 2, end, 1)
        version = skip(time, end, 2)
        score = skip(version, end, 1)
        rest = skip(score, end, 1)
        while rest < end and rest[0] == NIL:
            rest += 1
        if time[0] != FLOAT or time[9] != FLOAT or score[0] != FLOAT:
            continue
        if not (version[0] < 0x80 or 0xCC <= version[0] <= 0xCE):
            continue
        id_of[index] = PyUnicode_DecodeUTF8(<const char *>text, time - text, NULL)
        number_of[0, index] = number(time + 1)
        number_of[1, index] = number(time + 10)
        number_of[2, index] = number(score + 1)
        version_of[index] = version[0] if version[0] < 0x80 else big_endian(version + 1, score - version - 1)
        has_more[index] = rest < end
    return ids, numbers, versions, unread.view(np.bool_)


def search(const uint64_t[::1] run not None, const uint64_t[::1] sought not None):
    """Many binary searches take each step together, so that their waits for memory overlap."""
    found = np.zeros(sought.shape[0], np.int64)
    cdef int64_t[::1] at = found
    cdef Py_ssize_t start = 0, stop, index, left, half
    while start < sought.shape[0] and run.shape[0]:
        stop, left = min(start + 256, sought.shape[0]), run.shape[0]
        while left > 1:
            half = left >> 1
            left -= half
            for index in range(start, stop):
                at[index] += half * (run[at[index] + half] < sought[index])
        for index in range(start, stop):
            at[index] += run[at[index]] < sought[index]
        start = stop
    return found
