# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False
"""The compiled core: a B+-tree of distinct scores, in which every node tallies the classes ahead of each entry.

One descent finds a score's place and its rank in both classes. In a large tree the cost is waiting for memory, so a
batch first sends a group of scores down together, a level at a time, fetching the nodes that each will need.
A batch that changes a good part of the tree is sorted instead, and merged with the leaves in one pass.

A large batch lets other Python threads run meanwhile. The tree's mutex keeps them from seeing it half applied.
"""

cimport cython
from libc.math cimport isfinite

import numpy as np

from aucsketch.core.contract import MAX_PAIRS
from aucsketch.table import ScoreTable

include "_nodes.pxi"
include "_walks.pxi"
include "_merge.pxi"

cdef enum:
    LEVELS = 33  # Enough for MAX_PAIRS in nodes of two entries.
    GROUP = 32
    LARGE_BATCH = 500
    MERGE_SHARE = 14  # One descent takes about as long as merging this many entries.
    AHEAD = 6  # Leaves on their way from memory. Asking for many more at once only stalls the processor.

# The way to a score's leaf, which is level 0. While node[0] is NULL, the way is not known.
cdef struct Route:
    Key key
    Node *node[LEVELS]
    int slot[LEVELS]

cdef uint64_t max_pairs = MAX_PAIRS


@cython.final
cdef class BTree:
    """A `Core`. A node is relieved when it reaches `capacity` entries, which tests lower to get deep trees."""

    cdef cython.pymutex mutex
    cdef Node *root  # NULL while the tree is empty.
    cdef Py_ssize_t height  # The levels above the leaves.
    cdef Py_ssize_t capacity, sparse, distinct
    cdef Tally total
    cdef uint64_t twice_u
    cdef Route *scouted  # The routes of the group being applied: `scouts` of them, and none between batches.
    cdef Py_ssize_t scouts

    def __cinit__(self, Py_ssize_t capacity=SLOTS):
        if not 6 <= capacity <= SLOTS:
            raise ValueError(f"capacity must be from 6 to {SLOTS}")
        self.capacity = capacity
        self.sparse = capacity // 2

    def __dealloc__(self):
        if self.root != NULL:
            free_nodes(self.root)

    @property
    def positives(self):
        with self.mutex:
            return count_of(self.total, True)

    @property
    def negatives(self):
        with self.mutex:
            return count_of(self.total, False)

    @property
    def auc(self):
        cdef uint64_t comparisons, twice_u
        with self.mutex:
            comparisons, twice_u = count_of(self.total, True) * count_of(self.total, False), self.twice_u
        # Python divides integers with one rounding; in C, each would first be rounded to a double.
        return <object>twice_u / <object>(2 * comparisons) if comparisons else None

    def add(self, bint label, double score, unsigned int copies=1):
        """`copies` lets a test reach billions of pairs."""
        cdef Route route
        route.key, route.node[0] = key_of(score), NULL
        require_finite(score)
        with self.mutex:
            self.require_room(copies)
            if copies:
                self.insert(label, &route, copies)

    def remove(self, bint label, double score):
        cdef Route route
        route.key, route.node[0] = key_of(score), NULL
        require_finite(score)
        with self.mutex:
            self.delete(label, &route)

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
        cdef double[:, ::1] out
        cdef Tally total
        with self.mutex:
            columns, total = np.empty((3, self.distinct)), self.total
            out = columns
            if self.root != NULL:
                export(self.root, &out[0, 0], self.distinct)
        return ScoreTable(columns[0], columns[1], columns[2], count_of(total, True), count_of(total, False))

    def check(self):
        if self.root == NULL:
            assert not (self.total or self.twice_u or self.distinct or self.height)
            return
        assert self.root.size > (self.height > 0) and before(self.root, self.root.size) == self.total
        assert check_nodes(self.root, self.height, 0, UINT64_MAX, self.capacity) == self.distinct
        table = self.table()
        positive, negative = table.positive.astype(np.uint64), table.negative.astype(np.uint64)
        assert self.twice_u == positive @ (2 * negative.cumsum() - negative)

    cdef inline bint has_room(self, long long more) noexcept nogil:
        return <long long>(count_of(self.total, True) + count_of(self.total, False)) + more <= <long long>max_pairs

    cdef int require_room(self, long long more) except -1:
        if not self.has_room(more):
            raise OverflowError(f"a window holds at most {MAX_PAIRS:,} pairs")
        return 0

    cdef int apply(
        self,
        const unsigned char[:] old_labels,
        const double[:] old_scores,
        const unsigned char[:] labels,
        const double[:] scores,
    ) except -1:
        require_batch(old_labels, old_scores)
        require_batch(labels, scores)
        with self.mutex:
            self.require_room(scores.shape[0] - old_scores.shape[0])
            if old_scores.shape[0] + scores.shape[0] < LARGE_BATCH:
                return self.change(old_labels, old_scores, labels, scores)
            with nogil:
                return self.change(old_labels, old_scores, labels, scores)

    cdef int change(
        self,
        const unsigned char[:] old_labels,
        const double[:] old_scores,
        const unsigned char[:] labels,
        const double[:] scores,
    ) except -1 nogil:
        cdef Py_ssize_t changes = old_scores.shape[0] + scores.shape[0]
        # A merge counts only the net change, so a full tree can slide.
        if (changes - FEW) * MERGE_SHARE >= self.distinct or not self.has_room(scores.shape[0]):
            return self.merge(old_labels, old_scores, labels, scores)
        self.descend(labels, scores, True)
        return self.descend(old_labels, old_scores, False)

    cdef int merge(
        self,
        const unsigned char[:] old_labels,
        const double[:] old_scores,
        const unsigned char[:] labels,
        const double[:] scores,
    ) except -1 nogil:
        cdef Py_ssize_t leaving = old_scores.shape[0], count = leaving + scores.shape[0], i
        cdef Py_ssize_t leaves = (self.distinct + scores.shape[0]) // roomy(self.capacity) + 2
        cdef Change *changes = <Change *>PyMem_RawMalloc((2 * count + 1) * sizeof(Change))
        cdef Merge merge
        memset(&merge, 0, sizeof(merge))
        merge.next, merge.most = changes, roomy(self.capacity)
        merge.node = <Node **>PyMem_RawMalloc(leaves * sizeof(Node *))
        merge.bound = <Key *>PyMem_RawMalloc(leaves * sizeof(Key))
        merge.ahead = <Tally *>PyMem_RawMalloc(leaves * sizeof(Tally))
        try:
            if changes == NULL or merge.node == NULL or merge.bound == NULL or merge.ahead == NULL:
                raise MemoryError()
            for i in range(leaving):
                changes[i] = Change(key_of(old_scores[i]), -one_of(old_labels[i] != 0))
            for i in range(count - leaving):
                changes[leaving + i] = Change(key_of(scores[i]), one_of(labels[i] != 0))
            sort_changes(changes, changes + count, count)
            changes[count].key = UINT64_MAX
            if self.root != NULL:
                merge_nodes(&merge, self.root)
            self.height = finish(&merge)
            self.root = merge.node[0] if merge.nodes else NULL
            self.total, self.twice_u, self.distinct = merge.running[0], merge.twice_u, merge.distinct
        finally:
            PyMem_RawFree(changes)
            PyMem_RawFree(merge.node)
            PyMem_RawFree(merge.bound)
            PyMem_RawFree(merge.ahead)
        if merge.out_of_memory:
            self.clear()
            raise MemoryError()
        return not_held(merge.missing.tally != one_of(False), merge.missing.key) if merge.missing.tally else 0

    cdef int descend(self, const unsigned char[:] labels, const double[:] scores, bint adding) except -1 nogil:
        """Add or remove each pair by a descent of its own."""
        cdef Route[GROUP] routes
        cdef Py_ssize_t start = 0, count, i
        self.scouted = routes
        try:
            while start < scores.shape[0]:
                count = min(<Py_ssize_t>GROUP, scores.shape[0] - start)
                for i in range(count):
                    routes[i].key = key_of(scores[start + i])
                self.scout(count)
                for i in range(count):
                    self.fetch_leaf(i + AHEAD)
                    if adding:
                        self.insert(labels[start + i] != 0, &routes[i], 1)
                    else:
                        self.delete(labels[start + i] != 0, &routes[i])
                start += count
        finally:
            self.scouts = 0
        return 0

    cdef inline void scout(self, Py_ssize_t count) noexcept nogil:
        """Find a group's routes. The descents do not depend on each other, so the processor overlaps them."""
        cdef Route *routes = self.scouted
        cdef Py_ssize_t i, level
        self.scouts = count
        for i in range(count):
            routes[i].node[self.height] = self.root
        for level in range(self.height, 0, -1):
            for i in range(count):
                step_down(&routes[i], level)
                if level == 2 and self.height > 2:  # Higher branches are few enough to stay in the cache.
                    fetch(routes[i].node[1], sizeof(Branch))
        for i in range(AHEAD):
            self.fetch_leaf(i)

    cdef inline void fetch_leaf(self, Py_ssize_t scout) noexcept nogil:
        if scout < self.scouts and self.scouted[scout].node[0] != NULL:
            fetch(self.scouted[scout].node[0], sizeof(SmallLeaf))

    cdef void spoil(self, Py_ssize_t level, Node *node) noexcept nogil:
        """Forget the scouted routes through a node that is about to be replaced, or to have its children replaced."""
        cdef Py_ssize_t i
        for i in range(self.scouts):
            if self.scouted[i].node[0] != NULL and self.scouted[i].node[level] == node:
                self.scouted[i].node[0] = NULL

    cdef inline Node *leaf_of(self, Route *route) noexcept nogil:
        cdef Py_ssize_t level
        if route.node[0] == NULL:
            route.node[self.height] = self.root
            for level in range(self.height, 0, -1):
                step_down(route, level)
        return route.node[0]

    cdef inline uint64_t count_upwards(self, Route *route, bint label, Tally change, Tally below, Tally tied) noexcept nogil:
        """Carry a change up through the branches, and return the pair's part of 2U.

        That is two for each pair of the other class that it is rightly ordered with, and one for each tie. `below` and
        `tied` are what its leaf holds.
        """
        cdef Py_ssize_t level
        for level in range(1, self.height + 1):
            below += tallies(route.node[level])[route.slot[level]]
            count_in(route.node[level], route.slot[level], change)
        cdef uint64_t as_positive = 2 * count_of(below, False) + count_of(tied, False)
        cdef uint64_t as_negative = 2 * count_of(self.total - below, True) - count_of(tied, True)
        self.total += change
        return label * as_positive + (1 - label) * as_negative

    cdef inline int insert(self, bint label, Route *route, uint64_t copies) except -1 nogil:
        cdef Tally change = copies * one_of(label), tied = 0
        if self.root == NULL:
            self.plant(SMALL_LEAF, 0)
        cdef Node *leaf = self.leaf_of(route)
        if leaf.kind == SMALL_LEAF and not is_small(before(leaf, leaf.size) + change):
            self.spoil(0, leaf)
            route.node[0] = NULL
            enlarge(&children(route.node[1])[route.slot[1]] if self.height else &self.root)
            leaf = self.leaf_of(route)
        cdef Py_ssize_t slot = find(leaf, route.key)
        cdef Tally below = before(leaf, slot)
        if leaf.key[slot] == route.key:
            tied = before(leaf, slot + 1) - below
        else:
            move_entries(leaf, slot, 1)
            leaf.key[slot] = route.key
            self.distinct += 1
        self.twice_u += copies * self.count_upwards(route, label, change, below, tied)
        count_in(leaf, slot, change)
        if leaf.size == self.capacity:
            self.rebalance(route)
        return 0

    cdef inline int delete(self, bint label, Route *route) except -1 nogil:
        if self.root == NULL:
            return not_held(label, route.key)
        cdef Node *leaf = self.leaf_of(route)
        cdef Py_ssize_t slot = find(leaf, route.key)
        cdef Tally change = one_of(label), below = before(leaf, slot), tied = before(leaf, slot + 1) - below
        if leaf.key[slot] != route.key or not count_of(tied, label):
            return not_held(label, route.key)
        count_in(leaf, slot, -change)
        self.twice_u -= self.count_upwards(route, label, -change, below, tied)
        if tied == change:
            move_entries(leaf, slot + 1, -1)
            self.distinct -= 1
            if leaf.size < self.sparse:
                self.rebalance(route)
        return 0

    cdef int rebalance(self, Route *route) except -1 nogil:
        """Relieve each full or sparse node on the route, from the leaf up."""
        cdef Node *root = self.root
        cdef Node *node = route.node[0]
        cdef Py_ssize_t level
        cdef bint allocating = False
        try:
            for level in range(1, self.height + 1):
                if self.sparse <= node.size < self.capacity:
                    return 0
                node = route.node[level]
                self.spoil(level, node)
                allocating = True
                share_out(node, route.slot[level], self.capacity)
                allocating = False
            self.spoil(self.height, root)
            if root.size == self.capacity:
                allocating = True
                self.plant(BRANCH, 1)
                children(self.root)[0] = root
                self.height += 1
                share_out(self.root, 0, self.capacity)
                allocating = False
                return 0
        finally:
            # Out of memory. A node left full would be overrun by the next insertion.
            if allocating:
                self.clear()
        if self.distinct == 0:
            self.clear()
        elif self.height and root.size == 1:
            self.root = children(root)[0]
            self.height -= 1
            PyMem_RawFree(root)
        return 0

    cdef int plant(self, Kind kind, Py_ssize_t size) except -1 nogil:
        """Make a new root: an empty leaf, or a branch whose one entry is the whole tree."""
        cdef Key bound = UINT64_MAX
        cdef Tally[2] running = [0, self.total]
        cdef Node *root = new_node(kind, size, &bound, running)
        if root == NULL:
            raise MemoryError()
        self.root = root
        return 0

    cdef void clear(self) noexcept nogil:
        if self.root != NULL:
            free_nodes(self.root)
        self.root = NULL
        self.total = self.twice_u = self.distinct = self.height = 0


cdef inline void step_down(Route *route, Py_ssize_t level) noexcept nogil:
    cdef Node *node = route.node[level]
    cdef Py_ssize_t slot = find(node, route.key)
    route.slot[level] = slot
    route.node[level - 1] = children(node)[slot]


cdef int not_held(bint label, Key key) except -1 with gil:
    raise KeyError((label, score_of(key)))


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
