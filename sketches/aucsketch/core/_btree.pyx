# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False
"""The compiled core: a B+-tree of distinct scores, in which every node tallies the classes ahead of each entry.

One descent finds a score's place and its rank in both classes. In a large tree the cost is waiting for memory, so a
batch first sends a group of scores down together, a level at a time, fetching the nodes that each will need.
"""

cimport cython
from libc.math cimport isfinite
from libc.string cimport memset

import numpy as np

from aucsketch.core.contract import MAX_PAIRS
from aucsketch.table import ScoreTable

include "_nodes.pxi"

cdef enum:
    LEVELS = 40  # Enough for MAX_PAIRS in nodes of two entries.
    GROUP = 16

# The slot to take at each level, the leaf's first.
ctypedef unsigned char Route[LEVELS]

cdef uint64_t max_pairs = MAX_PAIRS


@cython.final
cdef class BTree:
    """A `Core`. A node is relieved when it reaches `capacity` entries, which tests lower to get deep trees."""

    cdef Node *root  # NULL while the tree is empty.
    cdef int height  # The levels above the leaves.
    cdef Py_ssize_t capacity, sparse, distinct
    cdef Tally total
    cdef uint64_t twice_u

    def __cinit__(self, Py_ssize_t capacity=SLOTS):
        if not 6 <= capacity <= SLOTS:
            raise ValueError(f"capacity must be from 6 to {SLOTS}")
        self.capacity = capacity
        self.sparse = capacity * 9 // 16

    def __dealloc__(self):
        if self.root != NULL:
            free_nodes(self.root, self.height)

    @property
    def positives(self):
        return count_of(self.total, True)

    @property
    def negatives(self):
        return count_of(self.total, False)

    @property
    def auc(self):
        cdef uint64_t comparisons = count_of(self.total, True) * count_of(self.total, False)
        # Python divides integers with one rounding; in C, each would first be rounded to a double.
        return <object>self.twice_u / <object>(2 * comparisons) if comparisons else None

    def add(self, bint label, double score, unsigned int copies=1):
        """`copies` lets a test reach billions of pairs."""
        require_finite(score)
        self.require_room(copies)
        if copies:
            self.insert(label, score, copies, NULL)

    def remove(self, bint label, double score):
        require_finite(score)
        self.delete(label, score, NULL)

    def add_many(self, const unsigned char[:] labels not None, const double[:] scores not None):
        self.apply(labels[:0], scores[:0], labels, scores)

    def remove_many(self, const unsigned char[:] labels not None, const double[:] scores not None):
        self.apply(labels, scores, labels[:0], scores[:0])

    def slide(
        self,
        const unsigned char[:] old_labels not None,
        const double[:] old_scores not None,
        const unsigned char[:] labels not None,
        const double[:] scores not None,
    ):
        self.apply(old_labels, old_scores, labels, scores)

    def table(self):
        columns = np.empty((3, self.distinct))
        cdef double[:, ::1] out = columns
        if out.shape[1] != self.distinct:
            raise RuntimeError("another thread changed the window while it was being read")
        if self.root != NULL:
            export(self.root, self.height, &out[0, 0], self.distinct)
        return ScoreTable(columns[0], columns[1], columns[2], self.positives, self.negatives)

    def check(self):
        if self.root == NULL:
            assert not (self.total or self.twice_u or self.distinct or self.height)
            return
        assert self.root.size > (self.height > 0) and self.root.before[self.root.size] == self.total
        assert check_nodes(self.root, self.height, -INFINITY, INFINITY, self.capacity) == self.distinct
        table = self.table()
        positive, negative = table.positive.astype(np.uint64), table.negative.astype(np.uint64)
        assert self.twice_u == positive @ (2 * negative.cumsum() - negative)

    cdef int require_room(self, long long more) except -1:
        if <long long>(count_of(self.total, True) + count_of(self.total, False)) + more > <long long>max_pairs:
            raise OverflowError(f"a window holds at most {MAX_PAIRS:,} pairs")
        return 0

    cdef int apply(
        self,
        const unsigned char[:] old_labels,
        const double[:] old_scores,
        const unsigned char[:] labels,
        const double[:] scores,
    ) except -1:
        """Remove and add in turns, so that a sliding tree keeps its shape instead of shrinking and growing back."""
        cdef Route[GROUP] routes
        cdef Py_ssize_t start = 0, count, i
        require_batch(old_labels, old_scores)
        require_batch(labels, scores)
        self.require_room(scores.shape[0] - old_scores.shape[0])
        while start < max(old_scores.shape[0], scores.shape[0]):
            count = self.scout(old_scores, start, routes)
            for i in range(count):
                self.delete(old_labels[start + i] != 0, old_scores[start + i], routes[i])
            count = self.scout(scores, start, routes)
            for i in range(count):
                self.insert(labels[start + i] != 0, scores[start + i], 1, routes[i])
            start += GROUP
        return 0

    cdef inline Py_ssize_t scout(self, const double[:] scores, Py_ssize_t start, Route *routes) noexcept:
        """Find the routes of the group of scores at `start`, and return how many it has.

        Changes made by the group's first scores can spoil the routes of the rest, so a route is only a guess.
        """
        cdef Node *nodes[GROUP]
        cdef Py_ssize_t count = min(<Py_ssize_t>GROUP, scores.shape[0] - start), i, slot
        cdef int level
        for i in range(count):
            nodes[i] = self.root
            memset(routes[i], 0, LEVELS)
        if self.root == NULL:
            return count
        for level in range(self.height, 0, -1):
            for i in range(count):
                slot = routes[i][level] = find(nodes[i], scores[start + i])
                nodes[i] = children(nodes[i])[slot]
                if level == 1:
                    fetch(nodes[i], sizeof(Node))
                elif level == 2:
                    fetch(nodes[i], sizeof(Branch))
        for i in range(count):
            routes[i][0] = find(nodes[i], scores[start + i])
        return count

    cdef inline Tally descend(self, double score, const unsigned char *route, Node **path, Py_ssize_t *slots) noexcept:
        """Fill in the node and slot of each level, and tally the pairs below the score."""
        cdef Node *node = self.root
        cdef Tally below = 0
        cdef int level
        for level in range(self.height, -1, -1):
            path[level] = node
            slots[level] = find(node, score) if route == NULL else confirm(node, score, route[level])
            below += node.before[slots[level]]
            if level:
                node = children(node)[slots[level]]
        return below

    cdef inline uint64_t share(self, bint label, Tally below, Tally tied) noexcept:
        """A pair's part of 2U: two for each pair of the other class that it is rightly ordered with, one for a tie."""
        cdef uint64_t as_positive = 2 * count_of(below, False) + count_of(tied, False)
        cdef uint64_t as_negative = 2 * count_of(self.total - below, True) - count_of(tied, True)
        return label * as_positive + (1 - label) * as_negative

    cdef inline int insert(self, bint label, double score, uint64_t copies, const unsigned char *route) except -1:
        cdef Node *path[LEVELS]
        cdef Py_ssize_t[LEVELS] slots
        cdef Tally change = copies * one_of(label), tied = 0, below
        cdef int level
        if self.root == NULL:
            self.root = new_node(False)
        below = self.descend(score, route, path, slots)
        cdef Node *leaf = path[0]
        if leaf.key[slots[0]] == score:
            tied = leaf.before[slots[0] + 1] - leaf.before[slots[0]]
            count_in(leaf, slots[0], change)
        else:
            insert_entry(leaf, slots[0], score + 0.0, change)
            self.distinct += 1
        for level in range(1, self.height + 1):
            count_in(path[level], slots[level], change)
        self.twice_u += copies * self.share(label, below, tied)
        self.total += change
        if leaf.size == self.capacity:
            self.rebalance(path, slots)
        return 0

    cdef inline int delete(self, bint label, double score, const unsigned char *route) except -1:
        cdef Node *path[LEVELS]
        cdef Py_ssize_t[LEVELS] slots
        cdef Tally change = one_of(label), tied = 0, below = 0
        cdef int level
        if self.root != NULL:
            below = self.descend(score, route, path, slots)
            if path[0].key[slots[0]] == score:
                tied = path[0].before[slots[0] + 1] - path[0].before[slots[0]]
        if not count_of(tied, label):
            raise KeyError((label, score))
        cdef Node *leaf = path[0]
        for level in range(1, self.height + 1):
            count_in(path[level], slots[level], -change)
        self.twice_u -= self.share(label, below, tied)
        self.total -= change
        if tied != change:
            count_in(leaf, slots[0], -change)
            return 0
        delete_entry(leaf, slots[0], change)
        self.distinct -= 1
        if leaf.size < self.sparse:
            self.rebalance(path, slots)
        return 0

    cdef int rebalance(self, Node **path, Py_ssize_t *slots) except -1:
        """Relieve each full or sparse node on the path, from the leaf up."""
        cdef Node *root = self.root
        cdef int level
        try:
            for level in range(self.height):
                if self.sparse <= path[level].size < self.capacity:
                    return 0
                share_out(path[level + 1], slots[level + 1], level > 0, self.capacity)
            if root.size == self.capacity:
                self.grow()
        except MemoryError:
            # A node left full would be overrun by the next insertion.
            self.clear()
            raise
        if self.distinct == 0:
            self.clear()
        elif self.height and self.root.size == 1:
            self.root = children(root)[0]
            self.height -= 1
            PyMem_Free(root)
        return 0

    cdef int grow(self) except -1:
        cdef Node *root = new_node(True)
        root.size = 1
        root.before[1] = self.total
        children(root)[0] = self.root
        self.root = root
        self.height += 1
        return share_out(root, 0, self.height > 1, self.capacity)

    cdef void clear(self) noexcept:
        free_nodes(self.root, self.height)
        self.root = NULL
        self.total = self.twice_u = self.distinct = self.height = 0


cdef inline int require_finite(double score) except -1:
    if not isfinite(score):
        raise ValueError("a score must be finite")
    return 0


cdef int require_batch(const unsigned char[:] labels, const double[:] scores) except -1:
    cdef Py_ssize_t i
    if labels.shape[0] != scores.shape[0]:
        raise ValueError(f"got {labels.shape[0]} labels and {scores.shape[0]} scores")
    for i in range(scores.shape[0]):
        require_finite(scores[i])
    return 0


cdef double *export(Node *node, int height, double *out, Py_ssize_t rows) noexcept:
    """Write scores at `out`, and their positives and negatives in the two columns after. Returns the next place."""
    cdef Py_ssize_t i
    cdef Tally tally
    if height:
        for i in range(node.size):
            fetch(children(node)[i], sizeof(Node))
        for i in range(node.size):
            out = export(children(node)[i], height - 1, out, rows)
        return out
    for i in range(node.size):
        tally = node.before[i + 1] - node.before[i]
        out[i] = node.key[i]
        out[rows + i] = count_of(tally, True)
        out[2 * rows + i] = count_of(tally, False)
    return out + node.size


cdef Py_ssize_t check_nodes(Node *node, int height, double low, double high, Py_ssize_t capacity) except -1:
    """Assert that a subtree is sound and lies in (low, high]. Returns the number of its distinct scores."""
    cdef Py_ssize_t distinct = 0, i
    cdef Node *child
    assert 0 < node.size < capacity and node.before[0] == 0
    for i in range(node.size, SLOTS):
        assert node.key[i] == INFINITY
    for i in range(node.size):
        assert low < node.key[i] <= high and node.before[i] < node.before[i + 1]
        if height:
            child = children(node)[i]
            assert child.size >= capacity // 3 and child.before[child.size] == node.before[i + 1] - node.before[i]
            distinct += check_nodes(child, height - 1, low, node.key[i], capacity)
        low = node.key[i]
    assert height == 0 or low == high
    return distinct if height else node.size
