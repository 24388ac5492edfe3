# CSV rows to columns, without the interpreter's lock. It stops at the first row that is not ordinary, and
# `csv/rows.py`, which reads those, is its oracle. Bytes end in a zero, which no loop here runs past.

cdef enum Role:
    SKIPPED = 0
    AS_TEXT
    AS_NUMBER
    AS_EITHER

cdef dict ROLES = {"text": AS_TEXT, "number": AS_NUMBER, "either": AS_EITHER}

cdef struct Words:
    const char *text  # Each word ends in a newline.
    char[256] starts

cdef struct Field:
    Role role
    Words *gaps
    Buffer buffer

cdef struct Table:
    Field *fields
    Py_ssize_t width, anchor, rows
    Words names
    char[256] ends  # The bytes that a cell without quotes cannot hold.
    char delimiter
    bint points
    unsigned char seen  # As in a scan of JSON.


def scan_csv(
    bytes data not None, Py_ssize_t start, char delimiter, list roles not None, Py_ssize_t anchor, names, points, limit
):
    if not 0 <= start <= len(data) or delimiter in b'\0\n\r"':
        raise ValueError("the start or the delimiter is out of range")
    cdef Py_ssize_t place, longest = min(limit, 2**31 - 1)
    cdef const char *first = <const char *>data + start
    cdef const char *at
    cdef Scanned cells
    cdef Field *field
    cdef Table table
    memset(&table, 0, sizeof(table))
    table.width, table.anchor, table.delimiter, table.points = len(roles), anchor, delimiter, points
    for place in b'\0\n\r"' + bytes([<unsigned char>delimiter]):
        table.ends[place] = True
    held = [fill_words(&table.names, names)]
    table.fields = <Field *>calloc(table.width + 1, sizeof(Field))
    if table.fields == NULL:
        raise MemoryError
    try:
        for place in range(table.width):
            if roles[place]:
                field = table.fields + place
                field.role, field.gaps = ROLES[roles[place][0]], <Words *>calloc(1, sizeof(Words))
                if field.gaps == NULL:
                    raise MemoryError
                held.append(fill_words(field.gaps, roles[place][1]))
        # Getting the lock back can take longer than a short scan.
        if len(data) - start < 2**16:
            at = scan_rows(&table, first, longest)
        else:
            with nogil:
                at = scan_rows(&table, first, longest)
        if not table.rows or (table.seen >> 7 and not is_utf8(first, at)):
            return start, 0, {}
        owners, columns = [data], {}
        for place in range(table.width):
            field = table.fields + place
            if field.role != SKIPPED:
                columns[place] = cells = Scanned.__new__(Scanned)
                cells.owners, cells.buffer, field.buffer.cells = owners, field.buffer, NULL
                cells.pad(table.rows)
        return start + (at - first), table.rows, columns
    finally:
        for place in range(table.width):
            free(table.fields[place].buffer.cells)
            free(table.fields[place].gaps)
        free(table.fields)


cdef bytes fill_words(Words *words, texts):
    """Keep what it returns for as long as the words are used."""
    cdef list usable = [text.encode() for text in texts if text and text.isascii() and text.isprintable()]
    cdef bytes joined = b"".join([word + b"\n" for word in usable])
    words.text = joined
    for word in usable:
        words.starts[<Py_ssize_t>word[0]] = words.starts[<Py_ssize_t>word.upper()[0]] = True
    return joined


cdef const char *scan_rows(Table *table, const char *line, Py_ssize_t longest) noexcept nogil:
    cdef const char *at
    cdef Field *field
    cdef Py_ssize_t place
    cdef bint filled
    cdef Cell cell
    while True:
        at, filled = line, False
        for place in range(table.width):
            if place:
                if at[0] != table.delimiter:
                    return line
                at += 1
            field = table.fields + place
            if field.role == SKIPPED:
                at = skip_cell(table, at)
                if at == NULL:
                    return line
                continue
            at = read_cell(table, field, at, &cell, place == table.anchor)
            if at == NULL or not put(&field.buffer, table.rows, cell):
                return line
            filled |= cell.kind == FLOAT or cell.length > 0
        at += at[0] == c"\r"
        if at[0] != c"\n" or at - line >= longest or not filled:
            return line
        line, table.rows = at + 1, table.rows + 1


cdef inline const char *skip_cell(const Table *table, const char *at) noexcept nogil:
    """NULL if it has a quote that is not closed on its line."""
    if at[0] != c'"':
        while not table.ends[<unsigned char>at[0]]:
            at += 1
        return at
    while at[0] == c'"':
        at += 1
        while at[0] == table.delimiter or not table.ends[<unsigned char>at[0]]:
            at += 1
        if at[0] != c'"':
            return NULL
        at += 1
    return at


cdef inline const char *read_cell(
    Table *table, const Field *field, const char *at, Cell *cell, bint is_anchor
) noexcept nogil:
    cdef bint quoted = at[0] == c'"'
    cdef const char *text = at + quoted
    cdef const char *end
    if field.role >= AS_NUMBER:
        end = read_number(text, cell)
        if end != NULL and table.ends[<unsigned char>end[0]] and quoted == (end[0] == c'"'):
            if cell.kind == FLOAT:
                return end + quoted if table.points else NULL
            if not cell.value.integer and text[0] == c"-":
                return NULL
            cell.kind, cell.value.number = FLOAT, <double>cell.value.integer
            return end + quoted

    end = skip_cell(table, at)
    if end == NULL:
        return NULL
    cdef Py_ssize_t length = end - quoted - text
    cdef unsigned char seen = 0
    if length and not is_bare(text, length, &seen):
        return NULL
    if is_anchor and (seen >> 7 or is_among(&table.names, text, length, True)):
        return NULL
    table.seen |= seen
    if is_among(field.gaps, text, length, False):
        length = 0
    cell.kind, cell.value.text, cell.length = TEXT, text, <int32_t>length
    if field.role < AS_NUMBER:
        return end
    if not length:
        cell.kind, cell.value.integer = ABSENT, 0
        return end
    return end if field.role == AS_EITHER and c"a" <= text[0] | 32 <= c"z" else NULL


cdef inline bint is_bare(const char *text, Py_ssize_t length, unsigned char *seen) noexcept nogil:
    """Whether it has no quote, and surely nothing to strip. Each of Unicode's spaces starts with one of five bytes."""
    cdef Py_ssize_t at
    cdef unsigned char letter
    for at in range(length):
        letter = text[at]
        seen[0] |= letter
        if letter == c'"' or letter == 0xC2 or 0xE1 <= letter <= 0xE3 or letter == 0xEF:
            return False
    return <unsigned char>text[0] > c" " and <unsigned char>text[length - 1] > c" "


cdef inline bint is_among(const Words *words, const char *text, Py_ssize_t length, bint any_case) noexcept nogil:
    """With `any_case`, the words are in lower case."""
    if not length or not words.starts[<unsigned char>text[0]]:
        return False
    cdef const char *word = words.text
    cdef Py_ssize_t at
    while word[0]:
        at = 0
        while at < length and word[at] == text[at] + 32 * (any_case and c"A" <= text[at] <= c"Z"):
            at += 1
        if at == length and word[at] == c"\n":
            return True
        word = strchr(word + at, c"\n") + 1
    return False
