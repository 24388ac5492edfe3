# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""The loops over every cell that cost decoding the most. `loops.py` says what each must give."""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.list cimport PyList_GET_ITEM, PyList_New, PyList_SET_ITEM
from cpython.ref cimport Py_XINCREF, PyObject
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.math cimport NAN, isfinite
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint64_t
from libc.stdlib cimport calloc, free, realloc, strtod
from libc.string cimport memchr, memcmp, memcpy, memset, strchr, strncmp

from itertools import chain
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

include "_column.pxi"
include "_numbers.pxi"
include "_times.pxi"
include "_json.pxi"
include "_csv.pxi"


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


def types_in(cells):
    if type(cells) is Scanned:
        return (<Scanned>cells).types()
    cdef set types = set()
    above = None
    for cell in <list?>cells:
        if type(cell) is not above:
            above = type(cell)
            types.add(above)
    return types


def numbers_in(cells):
    return scanned_numbers(cells) if type(cells) is Scanned else listed_numbers(cells)


cdef tuple scanned_numbers(Scanned column):
    numbers = np.empty(column.buffer.count)
    cdef double[::1] out = numbers
    cdef Py_ssize_t row, counted = 0, absent = 0
    cdef Cell cell
    for row in range(column.buffer.count):
        cell = column.buffer.cells[row]
        counted += cell.kind == FLOAT or cell.kind == INTEGER
        absent += cell.kind == ABSENT
        if cell.kind == INTEGER:
            out[row] = <double>cell.value.integer
        else:
            out[row] = cell.value.number if cell.kind == FLOAT else NAN
    return numbers, counted, column.buffer.count - counted - absent


cdef tuple listed_numbers(list cells):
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


def encode(cells):
    codes = np.empty(len(cells), np.int32)
    cdef int32_t[::1] out = codes
    cdef dict places = {}
    cdef Py_ssize_t row
    if type(cells) is Scanned:
        encode_scanned(cells, places, out)
    else:
        above = place = places  # No cell is this.
        for row, cell in enumerate(<list?>cells):
            if cell is not above:
                above, place = cell, places.get(cell)
                if place is None:
                    place = places[cell] = len(places)
            out[row] = place
    return list(places), codes


def iso_times(cells):
    return read_texts(cells, iso_time, np.full(len(cells), NAN))


def unix_numbers(cells):
    return read_texts(cells, unix_number, numbers_in(cells)[0])


cdef object read_texts(cells, double (*read)(const char *, Py_ssize_t) noexcept, numbers):
    """Put the reading of each text in its place among the numbers."""
    cdef double[::1] out = numbers
    cdef Py_ssize_t row
    cdef PyObject *text
    cdef Cell cell
    if type(cells) is Scanned:
        for row in range(len(out)):
            cell = (<Scanned>cells).buffer.cells[row]
            if cell.kind == TEXT:
                out[row] = read(cell.value.text, cell.length)
    else:
        for row in range(len(<list?>cells)):
            text = PyList_GET_ITEM(cells, row)
            if is_ascii(text):
                out[row] = read(PyUnicode_DATA(text), PyUnicode_GET_LENGTH(text))
    return numbers


def utf8_lines(cells):
    if type(cells) is not Scanned:
        return None
    cdef Buffer buffer = (<Scanned>cells).buffer
    cdef Py_ssize_t row, size = buffer.count
    cdef Cell cell
    for row in range(buffer.count):
        cell = buffer.cells[row]
        if cell.kind == INTEGER and cell.value.integer >= 0:
            size += count_digits(cell.value.integer)
        elif cell.kind != TEXT and cell.kind != ABSENT:
            return None
        size += cell.length
    cdef bytes lines = PyBytes_FromStringAndSize(NULL, size)
    cdef char *at = lines
    for row in range(buffer.count):
        cell = buffer.cells[row]
        if cell.kind == INTEGER:
            at = write_digits(at, cell.value.integer)
        elif cell.length:
            memcpy(at, cell.value.text, cell.length)
        at[cell.length] = c"\n"
        at += cell.length + 1
    return lines


def wrap_numbers(numbers):
    cdef bint whole = numbers.dtype.kind != "f"
    cdef const int64_t[::1] bits = np.ascontiguousarray(numbers, np.int64 if whole else np.float64).view(np.int64)
    cdef Scanned column = empty([], len(bits))
    cdef Py_ssize_t row
    cdef Cell cell
    cell.kind, cell.length = INTEGER if whole else FLOAT, 0
    for row in range(len(bits)):
        cell.value.integer = bits[row]
        if not whole and not isfinite(cell.value.number):
            return numbers.tolist()
        put(&column.buffer, row, cell)
    return column


def wrap_texts(bytes data not None, const int64_t[::1] edges not None):
    cdef Scanned column = empty([data], len(edges))
    cdef Py_ssize_t row, size = len(data)
    cdef Cell cell
    cell.kind = TEXT
    for row in range(len(edges) - 1):
        if not 0 <= edges[row] <= edges[row + 1] <= size or edges[row + 1] - edges[row] > INT32_MAX:
            raise ValueError("a text is out of range")
        cell.value.text, cell.length = <const char *>data + edges[row], edges[row + 1] - edges[row]
        put(&column.buffer, row, cell)
    return column
