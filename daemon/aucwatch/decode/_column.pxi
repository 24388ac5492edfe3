# A column of cells that are no Python objects, so that a scanner can fill it without the interpreter's lock.

cdef enum Kind:
    ABSENT = 0
    FALSE
    TRUE
    INTEGER
    FLOAT
    TEXT

cdef union Value:
    int64_t integer
    double number
    const char *text  # Sound UTF-8, inside the bytes that were scanned.

cdef struct Cell:
    Value value
    int32_t length  # Of a text, and otherwise 0.
    Kind kind

cdef struct Buffer:
    Cell *cells
    Py_ssize_t count, room

cdef tuple TYPES = (type(None), bool, bool, int, float, str)


cdef inline bint put(Buffer *buffer, Py_ssize_t row, Cell cell) noexcept nogil:
    """Rows that were passed over are absent. False if there is no memory."""
    if row >= buffer.room and not reserve(buffer, max(2 * row, 64)):
        return False
    if row > buffer.count:
        memset(buffer.cells + buffer.count, 0, (row - buffer.count) * sizeof(Cell))
    buffer.cells[row], buffer.count = cell, row + 1
    return True


cdef bint reserve(Buffer *buffer, Py_ssize_t room) noexcept nogil:
    cdef Cell *cells = <Cell *>realloc(buffer.cells, max(room, 1) * sizeof(Cell))
    if cells != NULL:
        buffer.cells, buffer.room = cells, room
    return cells != NULL


cdef inline object object_of(const Cell *cell):
    if cell.kind == TEXT:
        return PyUnicode_DecodeUTF8(cell.value.text, cell.length, NULL)
    if cell.kind == FLOAT:
        return cell.value.number
    if cell.kind == INTEGER:
        return cell.value.integer
    return None if cell.kind == ABSENT else cell.kind == TRUE


@cython.final
cdef class Scanned:
    """Reads like a list of None, booleans, numbers and texts, and never changes once a scanner has returned it."""

    cdef Buffer buffer
    cdef list owners  # The bytes that its texts lie in.

    def __dealloc__(self):
        free(self.buffer.cells)

    def __len__(self):
        return self.buffer.count

    def __iter__(self):
        return iter([object_of(self.buffer.cells + row) for row in range(self.buffer.count)])

    def __getitem__(self, index):
        cdef Py_ssize_t row
        cdef Scanned part
        rows = range(self.buffer.count)[index]
        if not isinstance(rows, range):
            return object_of(self.buffer.cells + <Py_ssize_t>rows)
        if len(rows) == self.buffer.count and rows.step == 1:
            return self
        part = empty(self.owners, len(rows))
        for row in rows:
            put(&part.buffer, part.buffer.count, self.buffer.cells[row])
        return part

    def count(self, value):
        if value is not None:
            return list(self).count(value)
        cdef Py_ssize_t row, absent = 0
        for row in range(self.buffer.count):
            absent += self.buffer.cells[row].kind == ABSENT
        return absent

    cdef set types(self):
        cdef Py_ssize_t row
        cdef int kinds = 0, kind
        for row in range(self.buffer.count):
            kinds |= 1 << self.buffer.cells[row].kind
        return {TYPES[kind] for kind in range(len(TYPES)) if kinds >> kind & 1}

    cdef pad(self, Py_ssize_t rows):
        """Make it this long. A scanner may have stopped inside a row, or seen no cell in the last ones."""
        if not reserve(&self.buffer, rows):
            raise MemoryError
        if rows > self.buffer.count:
            memset(self.buffer.cells + self.buffer.count, 0, (rows - self.buffer.count) * sizeof(Cell))
        self.buffer.count = rows


cdef Scanned empty(list owners, Py_ssize_t room):
    cdef Scanned column = Scanned.__new__(Scanned)
    column.owners = owners
    if not reserve(&column.buffer, room):
        raise MemoryError
    return column


def concat(list parts not None):
    cdef Scanned joined, part
    if not all([type(each) is Scanned for each in parts]):
        return list(chain.from_iterable(parts))
    joined = empty([owner for part in parts for owner in part.owners or ()], sum(map(len, parts)))
    for part in parts:
        if part.buffer.count:
            memcpy(joined.buffer.cells + joined.buffer.count, part.buffer.cells, part.buffer.count * sizeof(Cell))
            joined.buffer.count += part.buffer.count
    return joined


cdef encode_scanned(Scanned column, dict places, int32_t[::1] codes):
    """Most cells repeat an earlier one, which a small cache finds without making an object of them."""
    cdef int32_t[1024] earlier
    cdef const Cell *cells = column.buffer.cells
    cdef Py_ssize_t row
    cdef int32_t *slot
    memset(earlier, -1, sizeof(earlier))
    cdef Py_ssize_t same = 0
    while same < column.buffer.count and same_cell(cells, cells + same):
        codes[same], same = 0, same + 1
    if same:
        places[object_of(cells)] = 0
    for row in range(same, column.buffer.count):
        slot = earlier + (hash_of(cells + row) >> 54)
        if slot[0] >= 0 and same_cell(cells + slot[0], cells + row):
            codes[row] = codes[slot[0]]
        else:
            codes[row], slot[0] = places.setdefault(object_of(cells + row), len(places)), row


cdef inline uint64_t hash_of(const Cell *cell) noexcept:
    cdef uint64_t mixed = cell.kind
    cdef Py_ssize_t at
    if cell.kind != TEXT:
        mixed += <uint64_t>cell.value.integer
    for at in range(max(0, cell.length - 8), cell.length):
        mixed = mixed << 8 | <unsigned char>cell.value.text[at]
    return mixed * 0x9E3779B97F4A7C15ULL


cdef inline bint same_cell(const Cell *one, const Cell *other) noexcept:
    if one.kind != other.kind or one.length != other.length:
        return False
    if one.kind != TEXT:
        return one.value.integer == other.value.integer
    return same_bytes(one.value.text, other.value.text, one.length)


cdef inline bint same_bytes(const char *one, const char *other, Py_ssize_t length) noexcept nogil:
    """Keys and names are short, and comparisons of a fixed size need no call."""
    if 0 < length < 4:
        return one[0] == other[0] and one[length >> 1] == other[length >> 1] and one[length - 1] == other[length - 1]
    if 4 <= length <= 8:
        return not memcmp(one, other, 4) and not memcmp(one + length - 4, other + length - 4, 4)
    if 8 < length <= 16:
        return not memcmp(one, other, 8) and not memcmp(one + length - 8, other + length - 8, 8)
    return not memcmp(one, other, length)
