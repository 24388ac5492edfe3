# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""The loops of `plain.py`, compiled. A long one lets other threads run meanwhile."""

from cpython.pystate cimport PyThreadState
from libc.math cimport pow
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint64_t
from libc.stdlib cimport labs

import numpy as np

cdef extern from "Python.h":
    PyThreadState *PyEval_SaveThread()
    void PyEval_RestoreThread(PyThreadState *state)

cdef enum:
    LONG = 4000  # After a shorter loop, getting the lock back would take longer than the loop did.
    LANES = 8
    STRIP = 1024

ctypedef fused Ordered:
    double
    uint64_t


cdef inline PyThreadState *unlock(Py_ssize_t rows) noexcept:
    return PyEval_SaveThread() if rows >= LONG else NULL


cdef inline void relock(PyThreadState *state) noexcept:
    if state != NULL:
        PyEval_RestoreThread(state)


cdef void search(const Ordered[:] values, Py_ssize_t start, Py_ssize_t count, const Ordered[::1] edges, uint8_t *cell) noexcept nogil:
    """Binary searches that never branch on a value, several side by side, so that the processor overlaps them."""
    cdef Ordered[LANES] value
    cdef const Ordered *at[LANES]
    cdef const Ordered *first = &edges[0] if edges.shape[0] else NULL
    cdef Py_ssize_t row = 0, lane, left, half
    while row < count:
        for lane in range(LANES):
            value[lane], at[lane] = values[start + min(row + lane, count - 1)], first
        left = edges.shape[0] + 1
        while left > 1:
            half = left >> 1
            for lane in range(LANES):
                at[lane] += half * (value[lane] >= at[lane][half - 1])
            left -= half
        for lane in range(LANES):
            cell[min(row + lane, count - 1)] = at[lane] - first
        row += LANES


cdef int require(bint sound) except -1:
    if not sound:
        raise ValueError("the arrays' sizes do not agree, or there are over 255 edges")
    return 0


cdef object cells_of(const Ordered[:] values, const Ordered[::1] edges):
    require(edges.shape[0] < 256)
    found = np.empty(values.shape[0], np.uint8)
    cdef uint8_t[::1] cell = found
    cdef PyThreadState *state = unlock(values.shape[0])
    if values.shape[0]:
        search(values, 0, values.shape[0], edges, &cell[0])
    relock(state)
    return found


def cells(values, edges):
    return cells_of[double](values, edges) if edges.dtype.kind == "f" else cells_of[uint64_t](values, edges)


def count_cells(int64_t[:, ::1] counts, const double[::1] edges, const uint8_t[:] label, const double[:] score, int sign):
    cdef uint8_t[STRIP] cell
    cdef Py_ssize_t rows = score.shape[0], start = 0, count, i
    require(label.shape[0] == rows and counts.shape[0] == 2 and edges.shape[0] + 1 == counts.shape[1] <= 256)
    cdef PyThreadState *state = unlock(rows)
    while start < rows:
        count = min(<Py_ssize_t>STRIP, rows - start)
        search(score, start, count, edges, cell)
        for i in range(count):
            counts[<Py_ssize_t>(label[start + i] != 0), cell[i]] += sign
        start += count
    relock(state)


def compare_cells(const int64_t[:, ::1] counts):
    cdef int64_t won = 0, open = 0, negatives = 0, positives = 0
    cdef Py_ssize_t i
    require(counts.shape[0] == 2)
    for i in range(counts.shape[1]):
        won += counts[1, i] * negatives
        open += counts[1, i] * counts[0, i]
        negatives += counts[0, i]
        positives += counts[1, i]
    return won, open, positives * negatives


def block_summaries(const uint8_t[::1] cell, const uint16_t[::1] ranks, int block, int bins, int top):
    cdef Py_ssize_t blocks = cell.shape[0] // block, i, row
    cdef int[256] rank, outlying, bin
    cdef int total, spread
    require(0 < ranks.shape[0] <= 256)
    for i in range(256):
        rank[i] = ranks[min(i, ranks.shape[0] - 1)]
        outlying[i], bin[i] = labs(rank[i] - top // 2), rank[i] // (top // bins)
        require(bin[i] < bins)
    found = np.zeros((blocks, bins), np.uint8), np.empty((blocks, 2), np.uint16)
    cdef uint8_t[:, ::1] counts = found[0]
    cdef uint16_t[:, ::1] sums = found[1]
    cdef PyThreadState *state = unlock(cell.shape[0])
    for i in range(blocks):
        total = spread = 0
        for row in range(i * block, (i + 1) * block):
            counts[i, bin[cell[row]]] += 1
            total += rank[cell[row]]
            spread += outlying[cell[row]]
        sums[i, 0], sums[i, 1] = total, spread
    relock(state)
    return found


def block_aucs(const double[::1] score, const uint8_t[::1] label, Py_ssize_t per_class, Py_ssize_t latest):
    cdef Py_ssize_t rows = score.shape[0], blocks = 0, start = 0, ups = 0, row
    require(label.shape[0] == rows and per_class > 0)
    aucs, bounds = np.empty(rows // (2 * per_class)), np.zeros(rows // (2 * per_class) + 1, np.int64)
    cdef double[::1] auc = aucs
    cdef int64_t[::1] bound = bounds
    cdef PyThreadState *state = unlock(rows)
    for row in range(rows):
        ups += label[row] != 0
        if min(ups, row + 1 - start - ups) == per_class:
            auc[blocks] = auc_of_block(&score[start], &label[start], row + 1 - start, per_class, latest)
            blocks += 1
            bound[blocks] = start = row + 1
            ups = 0
    relock(state)
    return aucs[:blocks], bounds[: blocks + 1]


cdef double auc_of_block(
    const double *score, const uint8_t *label, Py_ssize_t size, Py_ssize_t per_class, Py_ssize_t latest
) noexcept nogil:
    """Compare the class that closed the block with all of its pairs. Among themselves, wins and losses cancel."""
    cdef bint closing = label[size - 1] != 0
    cdef Py_ssize_t others = min(size - per_class, latest), skipped = size - per_class - others, first = 0, row, other
    cdef int64_t lead = 0
    cdef double own
    while skipped:
        skipped -= (label[first] != 0) != closing
        first += 1
    for row in range(size):
        if (label[row] != 0) != closing:
            continue
        own = score[row]
        for other in range(first, size):
            lead += <int64_t>(own > score[other]) - (own < score[other])
        # The closers among the skipped rows are needed for that cancelling.
        for other in range(first):
            if (label[other] != 0) == closing:
                lead += <int64_t>(own > score[other]) - (own < score[other])
    return <double>(per_class * others + (lead if closing else -lead)) / (2 * per_class * others)


def bet(
    const double[:] auc,
    const double[:] deposits,
    const double[:] divisors,
    bets,
    capital,
    streaks,
    clearing,
    double recovery,
):
    cdef double[3] floor = bets[0], stake = bets[1], money = capital, streak = streaks
    cdef Py_ssize_t[3] began = [0, 0, 0]
    cdef Py_ssize_t taken = 0, row, which
    cdef double pivot = clearing[0], rate = clearing[1], factor
    if not auc.shape[0] == deposits.shape[0] == divisors.shape[0]:
        raise ValueError("the columns differ in length")
    for row in range(auc.shape[0]):
        taken += 1
        for which in range(3):
            factor = 1 + stake[which] * (floor[which] - auc[row])
            if divisors[row] != 1:
                factor = pow(factor, 1 / divisors[row])
            money[which] = (money[which] + deposits[row]) * factor
            streak[which] *= factor
            if streak[which] <= 1:
                streak[which], began[which] = 1.0, taken
        recovery = max(recovery + rate * (auc[row] - pivot) / divisors[row], 0.0)
        if money[0] + money[1] + money[2] >= 3 or recovery >= 1:
            break
    return (
        taken,
        (money[0], money[1], money[2]),
        (streak[0], streak[1], streak[2]),
        (began[0], began[1], began[2]),
        recovery,
    )
