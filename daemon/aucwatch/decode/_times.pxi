# The usual spellings of ISO 8601, read to the same seconds as `parse_time` reads them.

cdef int[13] DAYS_BEFORE = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365]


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
