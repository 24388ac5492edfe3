# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""The loops over every cell that cost decoding the most. `loops.py` says what each must give."""

from cpython.list cimport PyList_GET_ITEM, PyList_New, PyList_SET_ITEM
from cpython.ref cimport Py_XINCREF, PyObject
from libc.math cimport NAN, isfinite
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memchr, memcmp

from types import MemberDescriptorType

import numpy as np

cdef extern from "structmember.h":
    ctypedef struct PyMemberDef:
        Py_ssize_t offset

cdef extern from "Python.h":
    ctypedef struct PyMemberDescrObject:
        PyMemberDef *d_member
    bint PyFloat_CheckExact(PyObject *cell)
    bint PyLong_CheckExact(PyObject *cell)
    double PyFloat_AS_DOUBLE(PyObject *cell)
    double PyLong_AsDouble(PyObject *cell) except? -1
    bint PyUnicode_CheckExact(PyObject *cell)
    bint PyUnicode_IS_ASCII(PyObject *text)
    const char *PyUnicode_DATA "(const char *)PyUnicode_DATA"(PyObject *text)
    Py_ssize_t PyUnicode_GET_LENGTH(PyObject *text)

cdef int[13] DAYS_BEFORE = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365]


def count_lines(bytes text not None):
    cdef const char *at = text
    cdef const char *end = at + len(text)
    cdef Py_ssize_t lines = 0
    while True:
        at = <const char *>memchr(at, c"\n", end - at)
        if at == NULL:
            return lines
        at += 1
        lines += 1


def transpose(list rows not None):
    if not rows:
        return []
    row_type = type(rows[0])
    slots = [getattr(row_type, name) for name in row_type.__struct_fields__]
    # The slots are read straight from memory, so every row must have the same.
    for row in rows:
        if type(row) is not row_type:
            raise TypeError("rows must be of one type")
    if set(map(type, slots)) - {MemberDescriptorType}:
        raise TypeError("rows must be structs")
    return [column(rows, (<PyMemberDescrObject *>slot).d_member.offset) for slot in slots]


cdef object column(list rows, Py_ssize_t offset):
    """A text that repeats the one above becomes that very object, which later steps compare and free much faster."""
    cdef Py_ssize_t count = len(rows), row = 0
    cdef PyObject *above = <PyObject *>None
    cdef PyObject *cell
    while row < count and slot_of(rows, row, offset) == above:
        row += 1
    if row == count:
        return None
    cdef list cells = PyList_New(count)
    for row in range(count):
        cell = slot_of(rows, row, offset)
        if not (is_ascii(cell) and is_ascii(above) and same_text(cell, above)):
            above = cell
        Py_XINCREF(above)
        PyList_SET_ITEM(cells, row, <object>above)
    return cells


cdef inline PyObject *slot_of(list rows, Py_ssize_t row, Py_ssize_t offset) noexcept:
    cdef PyObject *cell = (<PyObject **>(<char *>PyList_GET_ITEM(rows, row) + offset))[0]
    return <PyObject *>None if cell == NULL else cell


cdef inline bint is_ascii(PyObject *cell) noexcept:
    return PyUnicode_CheckExact(cell) and PyUnicode_IS_ASCII(cell)


cdef inline bint same_text(PyObject *one, PyObject *other) noexcept:
    cdef Py_ssize_t length = PyUnicode_GET_LENGTH(one), at
    if length != PyUnicode_GET_LENGTH(other):
        return False
    cdef const char *ours = PyUnicode_DATA(one)
    cdef const char *theirs = PyUnicode_DATA(other)
    # From the end, where ids and times differ.
    for at in range(length - 1, -1, -1):
        if ours[at] != theirs[at]:
            return False
    return True


def numbers_in(list cells not None):
    numbers = np.empty(len(cells))
    cdef double[::1] out = numbers
    cdef Py_ssize_t row, counted = 0, others = 0
    cdef PyObject *cell
    cdef double number
    for row in range(len(cells)):
        cell, number = PyList_GET_ITEM(cells, row), NAN
        if PyFloat_CheckExact(cell):
            counted += 1
            number = PyFloat_AS_DOUBLE(cell)
        elif PyLong_CheckExact(cell):
            counted += 1
            try:
                number = PyLong_AsDouble(cell)
            except OverflowError:
                pass
        elif cell != <PyObject *>None:
            others += 1
        out[row] = number if isfinite(number) else NAN
    return numbers, counted, others


def plain_decimals(list cells not None):
    cdef list read = list(cells), rest = []
    cdef Py_ssize_t row
    cdef PyObject *cell
    cdef double number
    for row in range(len(cells)):
        cell = PyList_GET_ITEM(cells, row)
        number = plain_decimal(PyUnicode_DATA(cell), PyUnicode_GET_LENGTH(cell)) if is_ascii(cell) else NAN
        if number == number:
            read[row] = number
        else:
            rest.append(row)
    return read, rest


cdef inline double plain_decimal(const char *text, Py_ssize_t length) noexcept:
    """With at most 15 digits, both sides of the division are exact, so it rounds as `float` does."""
    cdef bint negative = length > 0 and text[0] == c"-", point = False
    cdef int64_t digits = 0, scale = 1
    cdef Py_ssize_t at, count = 0
    for at in range(negative, length):
        if c"0" <= text[at] <= c"9" and count < 15:
            digits, count = digits * 10 + text[at] - c"0", count + 1
            scale *= 10 if point else 1
        elif text[at] == c"." and not point:
            point = True
        else:
            return NAN
    return (-1.0 if negative else 1.0) * digits / <double>scale if count else NAN


def encode(list cells not None):
    codes = np.empty(len(cells), np.int32)
    cdef int32_t[::1] out = codes
    cdef dict places = {}
    cdef Py_ssize_t row
    for row in range(len(cells)):
        cell = cells[row]
        place = places.get(cell)
        if place is None:
            place = places[cell] = len(places)
        out[row] = place
    return list(places), codes


def iso_times(list cells not None):
    times = np.empty(len(cells))
    cdef double[::1] out = times
    cdef Py_ssize_t row
    cdef PyObject *cell
    for row in range(len(cells)):
        cell = PyList_GET_ITEM(cells, row)
        out[row] = iso_time(PyUnicode_DATA(cell), PyUnicode_GET_LENGTH(cell)) if is_ascii(cell) else NAN
    return times


cdef double iso_time(const char *text, Py_ssize_t length) noexcept:
    if length < 10 or text[4] != c"-" or text[7] != c"-":
        return NAN
    cdef int century = two(text, 22), year = two(text + 2, 100), month = two(text + 5, 13), day = two(text + 8, 32)
    if century < 19 or year < 0 or month < 1 or day < 1:
        return NAN
    cdef bint leap = year % 4 == 0 and (year != 0 or century == 20)
    if day > DAYS_BEFORE[month] - DAYS_BEFORE[month - 1] + (leap and month == 2):
        return NAN
    cdef int64_t past = 100 * century + year - 1
    cdef int64_t days = 365 * past + past // 4 - past // 100 + past // 400 - 719162
    days += DAYS_BEFORE[month - 1] + (leap and month > 2) + day - 1
    if length == 10:
        return days * 86400

    if length < 16 or (text[10] != c"T" and text[10] != c" ") or text[13] != c":":
        return NAN
    cdef int hour = two(text + 11, 24), minute = two(text + 14, 60), second = 0, micros = 0, worth = 100000
    cdef Py_ssize_t at = 16
    if length >= 19 and text[16] == c":":
        second, at = two(text + 17, 60), 19
        if length >= 21 and text[19] == c"." and c"0" <= text[20] <= c"9":
            at = 20
            while at < length and c"0" <= text[at] <= c"9":
                micros += (text[at] - c"0") * worth
                worth //= 10
                at += 1
    cdef int zone = zone_minutes(text + at, length - at)
    if hour < 0 or minute < 0 or second < 0 or zone == NO_ZONE:
        return NAN
    return ((((days * 24 + hour) * 60 + minute - zone) * 60 + second) * 1000000 + micros) / 1e6


cdef enum:
    NO_ZONE = 10000


cdef inline int zone_minutes(const char *text, Py_ssize_t length) noexcept:
    if length == 0 or (length == 1 and text[0] == c"Z") or (length == 4 and not memcmp(text, b" UTC", 4)):
        return 0
    if not (length == 3 or length == 5 or (length == 6 and text[3] == c":")) or (text[0] != c"+" and text[0] != c"-"):
        return NO_ZONE
    cdef int hours = two(text + 1, 24), minutes = two(text + length - 2, 60) if length > 3 else 0
    if hours < 0 or minutes < 0:
        return NO_ZONE
    return (hours * 60 + minutes) * (-1 if text[0] == c"-" else 1)


cdef inline int two(const char *text, int below) noexcept:
    """Two digits as a number under `below`, or else -1."""
    if not (c"0" <= text[0] <= c"9" and c"0" <= text[1] <= c"9"):
        return -1
    cdef int number = (text[0] - c"0") * 10 + text[1] - c"0"
    return number if number < below else -1
