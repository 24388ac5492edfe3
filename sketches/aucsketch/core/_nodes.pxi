# The nodes of the counted B+-tree in _btree.pyx: their layout, and what is done within one node or among siblings.

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memmove

cdef extern from *:
    void prefetch "__builtin_prefetch"(const void *address) noexcept nogil

cdef enum:
    SLOTS = 32
    SIBLINGS = 3  # How many neighbours share out their entries. More pack tighter, and take longer over it.
    CACHE_LINE = 64

# Both classes counted in one word, positives in the high half, so that one addition serves both.
ctypedef uint64_t Tally

cdef struct Node:
    # Ascending, and infinite from `size` on. In a leaf, the distinct scores. In a branch, the highest score that each
    # child may hold; the last is the branch's own bound.
    double key[SLOTS]
    Py_ssize_t size
    # before[i] tallies the entries ahead of entry i, so before[size] tallies the whole node.
    Tally before[SLOTS + 1]

cdef struct Branch:
    Node node
    Node *child[SLOTS]

# Zeros, then all ones: any stretch of it is a mask that selects the end of a node.
cdef Tally STEP[2 * SLOTS]
STEP[:] = [0] * SLOTS + [2**64 - 1] * SLOTS


cdef inline Tally one_of(bint label) noexcept:
    return <Tally>1 << (32 * label)


cdef inline uint64_t count_of(Tally tally, bint label) noexcept:
    return (tally >> (32 * label)) & 0xFFFFFFFFU


cdef inline Node **children(Node *node) noexcept:
    return (<Branch *>node).child


cdef Node *new_node(bint branch) except NULL:
    cdef Node *node = <Node *>PyMem_Malloc(sizeof(Branch) if branch else sizeof(Node))
    cdef Py_ssize_t i
    if node == NULL:
        raise MemoryError()
    node.size = 0
    for i in range(SLOTS):
        node.key[i] = INFINITY
    for i in range(SLOTS + 1):
        node.before[i] = 0
    return node


cdef void free_nodes(Node *node, int height) noexcept:
    cdef Py_ssize_t i
    if height:
        for i in range(node.size):
            free_nodes(children(node)[i], height - 1)
    PyMem_Free(node)


cdef inline void fetch(const void *start, size_t length) noexcept:
    cdef size_t line
    for line in range(length // CACHE_LINE + 1):
        prefetch(<const char *>start + line * CACHE_LINE)


cdef inline Py_ssize_t find(Node *node, double score) noexcept:
    """The first slot whose key is not below the score. Scores are unpredictable, so nothing here branches."""
    cdef const double *key = node.key
    cdef Py_ssize_t at = 8 * ((key[7] < score) + (key[15] < score) + (key[23] < score))
    at += 2 * ((key[at + 1] < score) + (key[at + 3] < score) + (key[at + 5] < score))
    return at + (key[at] < score)


cdef inline Py_ssize_t confirm(Node *node, double score, Py_ssize_t guess) noexcept:
    """`find`, given a slot that is nearly always right."""
    if (score <= node.key[guess]) & ((guess == 0) | (node.key[guess - (guess > 0)] < score)):
        return guess
    return find(node, score)


cdef inline void count_in(Node *node, Py_ssize_t slot, Tally change) noexcept:
    """Change one entry's tally. A masked pass over the whole node beats a shorter loop whose end is mispredicted."""
    cdef const Tally *mask = &STEP[SLOTS - slot]
    cdef Py_ssize_t i
    for i in range(SLOTS):
        node.before[i + 1] += change & mask[i]


cdef inline void insert_entry(Node *leaf, Py_ssize_t slot, double score, Tally tally) noexcept:
    cdef Py_ssize_t i
    for i in range(leaf.size, slot, -1):
        leaf.key[i] = leaf.key[i - 1]
        leaf.before[i + 1] = leaf.before[i] + tally
    leaf.key[slot] = score
    leaf.before[slot + 1] = leaf.before[slot] + tally
    leaf.size += 1


cdef inline void delete_entry(Node *leaf, Py_ssize_t slot, Tally tally) noexcept:
    cdef Py_ssize_t i
    for i in range(slot, leaf.size):
        leaf.key[i] = leaf.key[i + 1]
        leaf.before[i] = leaf.before[i + 1] - tally
    leaf.size -= 1


cdef int share_out(Node *parent, Py_ssize_t slot, bint branches, Py_ssize_t capacity) except -1:
    """Spread the entries of a child and its neighbours evenly over as few nodes as leave each some room.

    This one step splits, merges and borrows. It keeps nodes about four fifths full, where splitting in halves would
    keep them under two thirds.
    """
    cdef double[SIBLINGS * SLOTS] key
    cdef Tally[SIBLINGS * SLOTS + 1] before
    cdef Node *child[SIBLINGS * SLOTS]
    cdef Node *nodes[SIBLINGS + 1]
    cdef Node *node
    cdef Py_ssize_t old = min(<Py_ssize_t>SIBLINGS, parent.size)
    cdef Py_ssize_t first = max(0, min(slot - SIBLINGS // 2, parent.size - old))
    cdef Py_ssize_t entries = 0, start = 0, i, j

    before[0] = parent.before[first]
    for i in range(old):
        node = nodes[i] = children(parent)[first + i]
        memcpy(&key[entries], node.key, node.size * sizeof(double))
        if branches:
            memcpy(&child[entries], children(node), node.size * sizeof(Node *))
        for j in range(1, node.size + 1):
            before[entries + j] = parent.before[first + i] + node.before[j]
        entries += node.size

    cdef Py_ssize_t most = capacity - 1 - capacity // 16
    cdef Py_ssize_t new = max(1, min(old + 1, (entries + most - 1) // most))
    if new > old:
        nodes[old] = new_node(branches)
    for i in range(new, old):
        PyMem_Free(nodes[i])
    if new != old:
        resize_run(parent, first + old, new - old)

    for i in range(new):
        node = children(parent)[first + i] = nodes[i]
        node.size = (entries - start) // (new - i)
        memcpy(node.key, &key[start], node.size * sizeof(double))
        for j in range(node.size, SLOTS):
            node.key[j] = INFINITY
        if branches:
            memcpy(children(node), &child[start], node.size * sizeof(Node *))
        for j in range(1, node.size + 1):
            node.before[j] = before[start + j] - before[start]
        start += node.size
        if i < new - 1:
            parent.key[first + i] = key[start - 1]
            parent.before[first + i + 1] = before[start]
    return 0


cdef void resize_run(Node *parent, Py_ssize_t stop, Py_ssize_t change) noexcept:
    """Lengthen or shorten the run of children that ends at `stop`. It keeps its upper bound and its total."""
    cdef Py_ssize_t moved = parent.size - stop + 1, i
    memmove(&parent.key[stop - 1 + change], &parent.key[stop - 1], moved * sizeof(double))
    memmove(&parent.before[stop + change], &parent.before[stop], moved * sizeof(Tally))
    memmove(children(parent) + stop - 1 + change, children(parent) + stop - 1, moved * sizeof(Node *))
    parent.size += change
    for i in range(parent.size, SLOTS):
        parent.key[i] = INFINITY
