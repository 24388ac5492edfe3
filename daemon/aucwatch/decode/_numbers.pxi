# Numbers in text, read to the same float as Python reads them.

cdef extern from *:
    ctypedef unsigned long long uint128_t "unsigned __int128"
    int leading_zeros "__builtin_clzll"(unsigned long long) nogil

cdef enum:
    MOST_DIGITS = 19  # That fit in 64 bits,
    MOST_DECIMALS = 27  # and as many fives multiplied.

cdef uint64_t[MOST_DECIMALS + 1] FIVES = [
    1, 5, 25, 125, 625, 3125, 15625, 78125, 390625, 1953125, 9765625, 48828125, 244140625, 1220703125, 6103515625,
    30517578125, 152587890625, 762939453125, 3814697265625, 19073486328125, 95367431640625, 476837158203125,
    2384185791015625, 11920928955078125, 59604644775390625, 298023223876953125, 1490116119384765625,
    7450580596923828125,
]


cdef inline bint is_digit(char letter) noexcept nogil:
    return c"0" <= letter <= c"9"


cdef inline const char *read_number(const char *start, Cell *cell) noexcept nogil:
    """A number as JSON spells it, which some other byte must follow. Gives its end, or NULL if it fits no cell."""
    cdef bint negative = start[0] == c"-"
    cdef const char *at = start + negative
    cdef const char *first = at
    cdef uint64_t digits = 0
    cdef Py_ssize_t count = 0, decimals = 0
    if at[0] == c"0":
        at += 1
    else:
        while is_digit(at[0]):
            digits, at = digits * 10 + (at[0] - c"0"), at + 1
        count = at - first
        if not count:
            return NULL
    cell.length = 0
    if at[0] != c"." and at[0] != c"e" and at[0] != c"E":
        cell.kind, cell.value.integer = INTEGER, <int64_t>(0 - digits if negative else digits)
        return at if count <= MOST_DIGITS and not digits >> 63 else NULL

    if at[0] == c".":
        at = first = at + 1
        while not count and at[0] == c"0":
            at += 1
        count -= at - first
        while is_digit(at[0]):
            digits, at = digits * 10 + (at[0] - c"0"), at + 1
        decimals = at - first
        count += decimals
        if not decimals:
            return NULL
    cell.kind = FLOAT
    if at[0] == c"e" or at[0] == c"E":
        at += 1 + (at[1] == c"-" or at[1] == c"+")
        if not is_digit(at[0]):
            return NULL
        while is_digit(at[0]):
            at += 1
    elif count <= MOST_DIGITS and decimals <= MOST_DECIMALS:
        cell.value.number = -divided(digits, decimals) if negative else divided(digits, decimals)
        return at
    # The C library is exact too, but ten times slower. In a locale of decimal commas it stops short.
    cdef char *end
    cell.value.number = strtod(start, &end)
    return at if end == at and isfinite(cell.value.number) else NULL


cdef inline double divided(uint64_t digits, Py_ssize_t decimals) noexcept nogil:
    """digits / 10**decimals, rounded once.

    The quotient of whole numbers has 62 bits or more, of which a float keeps 53. Any remainder sets the last bit, so
    that what is just over a half is not rounded as a half.
    """
    if not digits:
        return 0
    cdef int up = leading_zeros(digits), down = leading_zeros(FIVES[decimals])
    cdef uint128_t dividend = <uint128_t>(digits << up) << 62
    cdef uint64_t divisor = FIVES[decimals] << down
    cdef uint64_t quotient = <uint64_t>(dividend // divisor)
    quotient |= <uint128_t>quotient * divisor != dividend
    cdef Value power_of_two
    power_of_two.integer = <int64_t>(1023 + down - up - 62 - decimals) << 52
    return <double><int64_t>quotient * power_of_two.number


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


cdef inline double unix_number(const char *text, Py_ssize_t length) noexcept:
    cdef char[32] ended
    cdef Cell cell
    if not 9 <= length < 32 or not is_digit(text[0]) or memchr(text, c"e", length) or memchr(text, c"E", length):
        return NAN
    memcpy(ended, text, length)
    ended[length] = 0
    if read_number(ended, &cell) != ended + length:
        return NAN
    return cell.value.number if cell.kind == FLOAT else <double>cell.value.integer


cdef inline Py_ssize_t count_digits(uint64_t number) noexcept:
    cdef Py_ssize_t count = 1
    while number >= 10:
        number, count = number // 10, count + 1
    return count


cdef inline char *write_digits(char *start, uint64_t number) noexcept:
    """Gives their end."""
    cdef Py_ssize_t count = count_digits(number), at
    for at in range(count - 1, -1, -1):
        start[at], number = c"0" + number % 10, number // 10
    return start + count
