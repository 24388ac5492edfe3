# The nodes of the counted B+-tree in _btree.pyx: their layout, and what is done within one node or among siblings.

from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from libc.stdint cimport UINT64_MAX, int32_t, int64_t, uint16_t, uint64_t
from libc.string cimport memcpy, memmove, memset

cdef extern from *:
    """
    /* GCC deletes calls to a function that does nothing but prefetch, unless it is shown to have an effect. */
    #define prefetch(address) do { __builtin_prefetch(address); __asm__ volatile(""); } while (0)
    """
    void prefetch(const void *address) noexcept nogil

cdef enum:
    SLOTS = 32
    SIBLINGS = 3  # How many neighbours share out their entries. More pack tighter, and take longer over it.
    CACHE_LINE = 64

# A score's bits, arranged to order as the scores do. Integers compare in a fraction of the time.
ctypedef uint64_t Key

# Both classes counted in one word, positives in the high half, so that one addition serves both.
ctypedef uint64_t Tally
ctypedef uint16_t SmallTally

cdef enum Kind:
    # A leaf of at most 255 pairs of each class. Nearly all leaves of a large tree are, at 60% of the memory.
    SMALL_LEAF
    LEAF
    BRANCH

cdef struct Node:
    # Ascending, and UINT64_MAX from `size` on. In a leaf, the distinct scores. In a branch, the highest score that each
    # child may hold; the last is the branch's own bound.
    Key key[SLOTS]
    int size
    Kind kind

# before[i] tallies the entries ahead of entry i, so before[size] tallies the whole node.
cdef struct SmallLeaf:
    Node node
    SmallTally before[SLOTS + 1]

cdef struct Leaf:
    Node node
    Tally before[SLOTS + 1]

cdef struct Branch:
    Leaf leaf
    Node *child[SLOTS]

# Zeros, then all ones: any stretch of it is a mask that selects the end of a node.
cdef Tally STEP[2 * SLOTS]
cdef SmallTally SMALL_STEP[2 * SLOTS]
memset(&STEP[SLOTS], 0xFF, SLOTS * sizeof(Tally))
memset(&SMALL_STEP[SLOTS], 0xFF, SLOTS * sizeof(SmallTally))


cdef inline Key key_of(double score) noexcept nogil:
    cdef int64_t bits
    score += 0.0  # Turns -0.0 into 0.0.
    memcpy(&bits, &score, sizeof(bits))
    return <Key>bits ^ (<Key>(bits >> 63) | (<Key>1 << 63))


cdef inline double score_of(Key key) noexcept nogil:
    cdef Key bits = key ^ (<Key>(<int64_t>~key >> 63) | (<Key>1 << 63))
    cdef double score
    memcpy(&score, &bits, sizeof(bits))
    return score


cdef inline Tally one_of(bint label) noexcept nogil:
    return <Tally>1 << (32 * label)


cdef inline uint64_t count_of(Tally tally, bint label) noexcept nogil:
    return (tally >> (32 * label)) & 0xFFFFFFFFU


cdef inline bint is_small(Tally tally) noexcept nogil:
    return (count_of(tally, True) | count_of(tally, False)) <= 0xFF


cdef inline Kind leaf_kind(Tally tally) noexcept nogil:
    return SMALL_LEAF if is_small(tally) else LEAF


cdef inline Py_ssize_t roomy(Py_ssize_t capacity) noexcept nogil:
    """The most entries that a new node gets, so that it can take a few more."""
    return capacity - 1 - capacity // 8


cdef inline SmallTally shrunk(Tally tally) noexcept nogil:
    """Rounding the high half undoes the borrow that a change of minus one negative has taken from it."""
    return <SmallTally>(tally + ((tally + 0x80000000U) >> 32 << 8))


cdef inline Tally *tallies(Node *node) noexcept nogil:
    return (<Leaf *>node).before


cdef inline SmallTally *small_tallies(Node *node) noexcept nogil:
    return (<SmallLeaf *>node).before


cdef inline Node **children(Node *node) noexcept nogil:
    return (<Branch *>node).child


cdef inline Tally before(Node *node, Py_ssize_t slot) noexcept nogil:
    if node.kind != SMALL_LEAF:
        return tallies(node)[slot]
    cdef Tally small = small_tallies(node)[slot]
    return (small >> 8 << 32) | (small & 0xFF)


cdef Node *new_node(Kind kind, Py_ssize_t size, const Key *key, const Tally *running) noexcept nogil:
    """A node of these entries, whose running tallies need not start at 0. NULL when memory has run out."""
    cdef size_t length = sizeof(SmallLeaf) if kind == SMALL_LEAF else sizeof(Leaf) if kind == LEAF else sizeof(Branch)
    cdef Node *node = <Node *>PyMem_RawMalloc(length)
    return NULL if node == NULL else filled(node, kind, size, key, running)


cdef Node *filled(Node *node, Kind kind, Py_ssize_t size, const Key *key, const Tally *running) noexcept nogil:
    cdef Py_ssize_t i
    node.size, node.kind = size, kind
    for i in range(SLOTS):
        node.key[i] = UINT64_MAX
    memcpy(node.key, key, size * sizeof(Key))
    if kind == SMALL_LEAF:
        memset(small_tallies(node), 0, (SLOTS + 1) * sizeof(SmallTally))
        for i in range(size + 1):
            small_tallies(node)[i] = shrunk(running[i] - running[0])
    else:
        memset(tallies(node), 0, (SLOTS + 1) * sizeof(Tally))
        for i in range(size + 1):
            tallies(node)[i] = running[i] - running[0]
    return node


cdef int enlarge(Node **leaf) except -1 nogil:
    """Put a leaf with full-size tallies in the place of a small one."""
    cdef Tally[SLOTS + 1] running
    cdef Py_ssize_t i
    for i in range(SLOTS + 1):
        running[i] = before(leaf[0], i)
    cdef Node *larger = new_node(LEAF, leaf[0].size, &leaf[0].key[0], running)
    if larger == NULL:
        raise MemoryError()
    PyMem_RawFree(leaf[0])
    leaf[0] = larger
    return 0


cdef void free_nodes(Node *node) noexcept nogil:
    cdef Py_ssize_t i
    if node.kind == BRANCH:
        for i in range(node.size):
            free_nodes(children(node)[i])
    PyMem_RawFree(node)


cdef inline void fetch(const void *start, size_t length) noexcept nogil:
    cdef size_t line
    for line in range(length // CACHE_LINE + 1):
        prefetch(<const char *>start + line * CACHE_LINE)


cdef inline Py_ssize_t find(Node *node, Key wanted) noexcept nogil:
    """The first slot whose key is not below this one. Scores are unpredictable, so nothing here branches."""
    cdef const Key *key = node.key
    cdef size_t at = 8 * (<size_t>(key[7] < wanted) + (key[15] < wanted) + (key[23] < wanted))
    at += 2 * (<size_t>(key[at + 1] < wanted) + (key[at + 3] < wanted) + (key[at + 5] < wanted))
    return at + (key[at] < wanted)


cdef inline void count_in(Node *node, Py_ssize_t slot, Tally change) noexcept nogil:
    """Change one entry's tally. A masked pass over the whole node beats a shorter loop whose end is mispredicted."""
    cdef Py_ssize_t i
    if node.kind == SMALL_LEAF:
        for i in range(SLOTS):
            small_tallies(node)[i + 1] += shrunk(change) & SMALL_STEP[SLOTS - slot + i]
    elif node.size <= SLOTS // 4:  # As the root often is.
        for i in range(SLOTS // 4):
            tallies(node)[i + 1] += change & STEP[SLOTS - slot + i]
    else:
        for i in range(SLOTS):
            tallies(node)[i + 1] += change & STEP[SLOTS - slot + i]


cdef inline void move_entries(Node *node, Py_ssize_t start, Py_ssize_t by) noexcept nogil:
    """Move the keys and tallies from `start` on, which opens or closes a gap."""
    cdef Py_ssize_t count = node.size - start, i
    memmove(&node.key[start + by], &node.key[start], count * sizeof(Key))
    if node.kind == SMALL_LEAF:
        memmove(small_tallies(node) + start + by, small_tallies(node) + start, (count + 1) * sizeof(SmallTally))
    else:
        memmove(tallies(node) + start + by, tallies(node) + start, (count + 1) * sizeof(Tally))
    node.size += by
    for i in range(-by):
        node.key[node.size + i] = UINT64_MAX


cdef int share_out(Node *parent, Py_ssize_t slot, Py_ssize_t capacity) except -1 nogil:
    """Spread the entries of a child and its neighbours evenly over as few new nodes as leave each some room.

    This one step splits, merges and borrows. It keeps nodes fuller than splitting in halves would.
    """
    cdef Key[SIBLINGS * SLOTS] key
    cdef Tally[SIBLINGS * SLOTS + 1] running
    cdef Node *grandchild[SIBLINGS * SLOTS]
    cdef Node *made[SIBLINGS + 1]
    cdef Node *node
    cdef bint branches = children(parent)[slot].kind == BRANCH
    cdef Py_ssize_t old = min(<Py_ssize_t>SIBLINGS, parent.size)
    cdef Py_ssize_t first = max(0, min(slot - SIBLINGS // 2, parent.size - old))
    cdef Py_ssize_t entries = 0, start = 0, size, i, j
    cdef Kind kind

    for i in range(first, first + old):
        node = children(parent)[i]
        memcpy(&key[entries], node.key, node.size * sizeof(Key))
        if branches:
            memcpy(&grandchild[entries], children(node), node.size * sizeof(Node *))
        for j in range(node.size + 1):
            running[entries + j] = tallies(parent)[i] + before(node, j)
        entries += node.size

    cdef Py_ssize_t most = roomy(capacity)
    cdef Py_ssize_t new = min(old + 1, (entries + most - 1) // most)
    for i in range(new):
        size = (entries - start) // (new - i)
        kind = BRANCH if branches else leaf_kind(running[start + size] - running[start])
        made[i] = new_node(kind, size, &key[start], &running[start])
        if made[i] == NULL:
            for j in range(i):
                PyMem_RawFree(made[j])
            raise MemoryError()
        if branches:
            memcpy(children(made[i]), &grandchild[start], size * sizeof(Node *))
        start += size

    for i in range(first, first + old):
        PyMem_RawFree(children(parent)[i])
    # The last of the new nodes takes over the upper bound of the last of the old.
    cdef Py_ssize_t last = first + old - 1
    memmove(children(parent) + last + new - old, children(parent) + last, (parent.size - last) * sizeof(Node *))
    move_entries(parent, last, new - old)
    start = 0
    for i in range(new):
        children(parent)[first + i] = made[i]
        tallies(parent)[first + i] = running[start]
        start += made[i].size
        if i < new - 1:
            parent.key[first + i] = key[start - 1]
    return 0
