# JSON Lines to columns, without the interpreter's lock. It stops at the first line that is not plain, and msgspec,
# which reads those, is its oracle. Bytes end in a zero, which no loop here runs past.

cdef enum:
    DEEPEST = 32
    REMEMBERED = 256
    UNREAD = -1

cdef extern from *:
    const uint64_t ONES "0x0101010101010101ULL"
    const uint64_t HIGH_BITS "0x8080808080808080ULL"

cdef struct Key:
    const char *text
    Py_ssize_t length
    Py_ssize_t column

cdef struct Scan:
    Key *wanted
    Buffer *buffers
    Py_ssize_t columns, rows
    Key[REMEMBERED] above  # The keys of the line above, with their quotes. Lines mostly have them in one order.
    const char *end
    uint64_t seen  # The bits of all texts' bytes. A high bit says that some text is not ASCII.


def scan_json(bytes data not None, Py_ssize_t start, list keys not None, list core not None, int complete, limit):
    if not 0 <= start <= len(data) or len(core) != 3 or not all([0 <= place < len(keys) for place in core]):
        raise ValueError("a place is out of range")
    cdef Py_ssize_t[3] needed = core
    cdef Py_ssize_t column, longest = min(limit, 2**31 - 1)
    cdef const char *first = <const char *>data + start
    cdef const char *at
    cdef Scanned cells
    cdef Scan scan
    memset(&scan, 0, sizeof(scan))
    scan.end, scan.columns = <const char *>data + len(data), len(keys)
    scan.wanted = <Key *>calloc(scan.columns, sizeof(Key))
    scan.buffers = <Buffer *>calloc(scan.columns, sizeof(Buffer))
    try:
        if scan.wanted == NULL or scan.buffers == NULL:
            raise MemoryError
        for column in range(scan.columns):
            scan.wanted[column] = Key(<bytes?>keys[column], len(keys[column]), column)
        # Getting the lock back can take longer than a short scan.
        if scan.end - first < 2**16:
            at = scan_lines(&scan, first, needed, complete, longest)
        else:
            with nogil:
                at = scan_lines(&scan, first, needed, complete, longest)
        if not scan.rows or (scan.seen & HIGH_BITS and not is_utf8(first, at)):
            return start, 0, []
        owners, columns = [data], [None] * scan.columns
        for column in range(scan.columns):
            if has_cells(scan.buffers + column, scan.rows):
                columns[column] = cells = Scanned.__new__(Scanned)
                cells.owners, cells.buffer, scan.buffers[column].cells = owners, scan.buffers[column], NULL
                cells.pad(scan.rows)
        return start + (at - first), scan.rows, columns
    finally:
        for column in range(scan.columns if scan.buffers != NULL else 0):
            free(scan.buffers[column].cells)
        free(scan.buffers)
        free(scan.wanted)


cdef bint is_utf8(const char *start, const char *end) except -1:
    try:
        PyUnicode_DecodeUTF8(start, end - start, NULL)
    except UnicodeDecodeError:
        return False
    return True


cdef bint has_cells(const Buffer *buffer, Py_ssize_t rows) noexcept:
    cdef Py_ssize_t row
    for row in range(min(rows, buffer.count)):
        if buffer.cells[row].kind != ABSENT:
            return True
    return False


cdef const char *scan_lines(
    Scan *scan, const char *line, const Py_ssize_t *core, int complete, Py_ssize_t longest
) noexcept nogil:
    cdef const char *at
    cdef Buffer *buffer
    cdef int present, field
    while True:
        at = scan_event(scan, spaces(line))
        if at == NULL:
            return line
        at, present = spaces(at), 0
        for field in range(3):
            buffer = scan.buffers + core[field]
            present |= (buffer.count > scan.rows and buffer.cells[scan.rows].kind != ABSENT) << field
        if at[0] != c"\n" or at - line >= longest or not complete >> present & 1:
            return line
        line, scan.rows = at + 1, scan.rows + 1


cdef inline const char *scan_event(Scan *scan, const char *at) noexcept nogil:
    cdef Py_ssize_t place = 0
    cdef Key *key
    cdef Cell cell
    if at[0] != c"{":
        return NULL
    while True:
        at, key = spaces(at + 1), scan.above + place % REMEMBERED
        if not (0 < key.length <= scan.end - at and same_bytes(at, key.text, key.length)):
            if not read_key(scan, at, key):
                return NULL
        at = spaces(at + key.length)
        if at[0] != c":":
            return NULL
        if key.column == UNREAD:
            at = skip_value(scan, spaces(at + 1), DEEPEST)
        else:
            at = read_value(scan, spaces(at + 1), &cell)
            if at != NULL and not put(scan.buffers + key.column, scan.rows, cell):
                return NULL
        if at == NULL:
            return NULL
        at, place = spaces(at), place + 1
        if at[0] != c",":
            return at + 1 if at[0] == c"}" else NULL


cdef bint read_key(Scan *scan, const char *at, Key *key) noexcept nogil:
    if at[0] != c'"':
        return False
    cdef const char *end = text_end(scan, at + 1)
    cdef Py_ssize_t length = end - at - 1, column
    if end[0] != c'"':
        return False
    key.text, key.length, key.column = at, length + 2, UNREAD
    for column in range(scan.columns):
        if scan.wanted[column].length == length and same_bytes(at + 1, scan.wanted[column].text, length):
            key.column = column
            break
    return True


cdef inline const char *read_value(Scan *scan, const char *at, Cell *cell) noexcept nogil:
    """NULL for a list, an object, a text with an escape, or bad syntax."""
    cdef const char *end
    if at[0] == c'"':
        end = text_end(scan, at + 1)
        cell.kind, cell.value.text, cell.length = TEXT, at + 1, <int32_t>(end - at - 1)
        return end + 1 if end[0] == c'"' else NULL
    if at[0] <= c"9":
        return read_number(at, cell)
    cell.value.integer = cell.length = 0
    cell.kind = TRUE if at[0] == c"t" else FALSE if at[0] == c"f" else ABSENT
    cdef const char *word = b"true" if cell.kind == TRUE else b"false" if cell.kind == FALSE else b"null"
    cdef size_t length = 4 + (cell.kind == FALSE)
    return at + length if strncmp(at, word, length) == 0 else NULL


cdef inline const char *skip_value(Scan *scan, const char *at, int depth) noexcept nogil:
    cdef Cell cell
    if at[0] == c'"':
        return skip_text(scan, at)
    return skip_nested(scan, at, depth) if at[0] == c"{" or at[0] == c"[" else read_value(scan, at, &cell)


cdef const char *skip_nested(Scan *scan, const char *at, int depth) noexcept nogil:
    cdef char closing = c"}" if at[0] == c"{" else c"]"
    at = spaces(at + 1)
    if at[0] == closing:
        return at + 1
    while depth:
        if closing == c"}":
            at = skip_text(scan, at) if at[0] == c'"' else NULL
            if at == NULL or spaces(at)[0] != c":":
                return NULL
            at = spaces(spaces(at) + 1)
        at = skip_value(scan, at, depth - 1)
        if at == NULL:
            return NULL
        at = spaces(at)
        if at[0] != c",":
            return at + 1 if at[0] == closing else NULL
        at = spaces(at + 1)
    return NULL


cdef inline const char *skip_text(Scan *scan, const char *at) noexcept nogil:
    at = text_end(scan, at + 1)
    while at[0] == c"\\":
        if at[1] and strchr(b'"\\/bfnrt', at[1]):
            at += 2
        # An escape from \ud000 up may be half of a pair, which needs a closer look.
        elif at[1] == c"u" and at[2] | 32 != c"d" and is_hex(at + 2):
            at += 6
        else:
            return NULL
        at = text_end(scan, at)
    return at + 1 if at[0] == c'"' else NULL


cdef inline const char *text_end(Scan *scan, const char *at) noexcept nogil:
    """The next quote, backslash or control character."""
    cdef uint64_t seen = 0, word, quotes, backslashes
    while scan.end - at >= 8:
        # Taking n from a byte under n sets its high bit, so this tests eight bytes at once.
        memcpy(&word, at, 8)
        quotes, backslashes = word ^ ONES * c'"', word ^ ONES * c"\\"
        if ((word - ONES * c" ") | (quotes - ONES) | (backslashes - ONES)) & ~word & HIGH_BITS:
            break
        seen, at = seen | word, at + 8
    while <unsigned char>at[0] >= c" " and at[0] != c'"' and at[0] != c"\\":
        seen, at = seen | <unsigned char>at[0], at + 1
    scan.seen |= seen
    return at


cdef inline const char *spaces(const char *at) noexcept nogil:
    while <unsigned char>at[0] <= c" " and (at[0] == c" " or at[0] == c"\t" or at[0] == c"\r"):
        at += 1
    return at


cdef bint is_hex(const char *four) noexcept nogil:
    cdef int at
    for at in range(4):
        if not (is_digit(four[at]) or c"a" <= four[at] | 32 <= c"f"):
            return False
    return True
