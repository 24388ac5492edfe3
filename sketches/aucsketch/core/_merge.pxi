# A large batch for the B+-tree in _btree.pyx: sort it, and merge it with the old leaves into a new tree.

cdef enum:
    FEW = 24  # Changes that are left to the insertion sort.
    DIGIT = 11  # The most bits that one pass of the radix sort takes.
    HELD = 512  # Merged entries that wait to be cut into leaves.
    SPARES = 64

cdef struct Change:
    Key key
    Tally tally  # One of a class, or minus one.

cdef struct Merge:
    const Change *next  # The changes end with a key of UINT64_MAX, which no score has.
    Key[HELD + 2 * SLOTS] key
    Tally[HELD + 2 * SLOTS + 1] running
    Py_ssize_t held
    # Old small leaves, to fill again. Freed ones would stay in the heap of the thread that made them.
    Node *spare[SPARES]
    Py_ssize_t spares
    # The nodes of the level being built, each with its bound and the tally of all before it.
    Node **node
    Key *bound
    Tally *ahead
    Py_ssize_t nodes, distinct, most
    uint64_t twice_u
    Change missing  # A pair that was to leave and is not held, if its tally is not 0.
    bint out_of_memory


cdef void sort_changes(Change *changes, Change *spare, Py_ssize_t count) noexcept nogil:
    """NumPy's sort would need four calls, by class and direction, and would take the interpreter's lock after each."""
    cdef Py_ssize_t i, j
    cdef Change change
    sort_roughly(changes, spare, count)
    for i in range(1, count):
        change, j = changes[i], i
        while j and changes[j - 1].key > change.key:
            changes[j] = changes[j - 1]
            j -= 1
        changes[j] = change


cdef void sort_roughly(Change *changes, Change *spare, Py_ssize_t count) noexcept nogil:
    """A radix sort from the top of the keys' range, until each change is within FEW places of its own."""
    cdef Py_ssize_t[(1 << DIGIT) + 1] place
    cdef Key low = UINT64_MAX, high = 0
    cdef Py_ssize_t i, digit, digits, start = 0, shift = 0
    for i in range(count):
        low, high = min(low, changes[i].key), max(high, changes[i].key)
    if low >= high:
        return
    while (high - low) >> shift >= <Key>min(4 * count, 1 << DIGIT):
        shift += 1
    digits = ((high - low) >> shift) + 1
    memset(place, 0, (digits + 1) * sizeof(Py_ssize_t))
    for i in range(count):
        place[((changes[i].key - low) >> shift) + 1] += 1
    for digit in range(digits):
        start += place[digit]
        place[digit] = start
    for i in range(count):
        digit = (changes[i].key - low) >> shift
        spare[place[digit]] = changes[i]
        place[digit] += 1
    memcpy(changes, spare, count * sizeof(Change))
    start = 0
    for digit in range(digits):
        if place[digit] - start > FEW:
            sort_roughly(changes + start, spare, place[digit] - start)
        start = place[digit]


cdef void merge_nodes(Merge *merge, Node *node) noexcept nogil:
    """Merge a subtree with the changes up to its last score. Its nodes are used up."""
    cdef Py_ssize_t i
    if node.kind == BRANCH:
        for i in range(node.size):
            if i + 2 < node.size:
                fetch(children(node)[i + 2], sizeof(SmallLeaf))
            merge_nodes(merge, children(node)[i])
    else:
        merge_leaf(merge, node)
    if node.kind == SMALL_LEAF and merge.spares < SPARES:
        merge.spare[merge.spares] = node
        merge.spares += 1
    else:
        PyMem_RawFree(node)


cdef inline void merge_leaf(Merge *merge, Node *leaf) noexcept nogil:
    cdef Tally[SLOTS + 1] own
    cdef Py_ssize_t i = 0, held, size = leaf.size
    cdef Key next_key, last = leaf.key[size - 1]
    cdef Tally offset
    cdef bint tied
    for held in range(SLOTS + 1):
        own[held] = before(leaf, held)
    while True:
        next_key, held = min(merge.next.key, last + 1), merge.held
        offset = merge.running[held] - own[i]
        while leaf.key[i] < next_key:  # A leaf is never full, so a key of UINT64_MAX ends this.
            merge.key[held], merge.running[held + 1] = leaf.key[i], own[i + 1] + offset
            held, i = held + 1, i + 1
        merge.held = held
        if held >= HELD:
            cut_leaves(merge, False)
        if i == size:
            return
        tied = leaf.key[i] == next_key
        merge_score(merge, own[i + tied] - own[i])
        i += tied


cdef inline void merge_score(Merge *merge, Tally old) noexcept nogil:
    """Take all the changes of the next score, of which the tree held `old`."""
    cdef const Change *change = merge.next
    cdef Key key = change.key
    cdef int64_t positives = count_of(old, True), negatives = count_of(old, False)
    while change.key == key:
        negatives += <int32_t>change.tally
        positives += (<int64_t>change.tally - <int32_t>change.tally) >> 32
        change += 1
    merge.next = change
    if (positives | negatives) < 0:
        merge.missing.key, merge.missing.tally = key, one_of(positives < 0)
        positives, negatives = max(positives, 0), max(negatives, 0)
    merge.key[merge.held] = key
    merge.running[merge.held + 1] = merge.running[merge.held] + (<Tally>positives << 32) + negatives
    merge.held += (positives | negatives) != 0


cdef void cut_leaves(Merge *merge, bint last) noexcept nogil:
    """Make leaves of the merged entries. Until the `last` call, enough stay behind that no leaf will be sparse."""
    cdef Py_ssize_t leaves = (merge.held + merge.most - 1) // merge.most if last else merge.held // merge.most - 1
    cdef Py_ssize_t start = 0, size, i
    cdef Tally *running = merge.running
    cdef uint64_t twice_u = 0
    cdef Kind kind
    cdef Node *leaf
    for i in range(leaves):
        size = (merge.held - start) // (leaves - i) if last else merge.most
        kind = leaf_kind(running[start + size] - running[start])
        if kind == SMALL_LEAF and merge.spares:
            merge.spares -= 1
            leaf = filled(merge.spare[merge.spares], kind, size, &merge.key[start], &running[start])
        else:
            leaf = new_node(kind, size, &merge.key[start], &running[start])
        add_node(merge, leaf, running[start])
        start += size
    for i in range(start):
        twice_u += count_of(running[i + 1] - running[i], True) * (
            count_of(running[i], False) + count_of(running[i + 1], False)
        )
    merge.twice_u += twice_u
    merge.distinct += start
    merge.held -= start
    memmove(merge.key, &merge.key[start], merge.held * sizeof(Key))
    memmove(running, &running[start], (merge.held + 1) * sizeof(Tally))


cdef inline void add_node(Merge *merge, Node *node, Tally ahead) noexcept nogil:
    if node == NULL:
        merge.out_of_memory = True
    else:
        merge.node[merge.nodes] = node
        merge.bound[merge.nodes], merge.ahead[merge.nodes] = node.key[node.size - 1], ahead
        merge.nodes += 1


cdef Py_ssize_t finish(Merge *merge) noexcept nogil:
    """Take the changes above the old tree, and put branches over the leaves until one node is left. Returns its level."""
    cdef Py_ssize_t height = 0, below, branches, start, size, i, j
    cdef Node *branch
    while merge.next.key != UINT64_MAX:
        merge_score(merge, 0)
        if merge.held >= HELD:
            cut_leaves(merge, False)
    cut_leaves(merge, True)
    for i in range(merge.spares):
        PyMem_RawFree(merge.spare[i])
    while merge.nodes > 1:
        below, merge.nodes, start = merge.nodes, 0, 0
        merge.bound[below - 1], merge.ahead[below] = UINT64_MAX, merge.running[0]
        branches = (below + merge.most - 1) // merge.most
        for i in range(branches):
            size = (below - start) // (branches - i)
            branch = new_node(BRANCH, size, &merge.bound[start], &merge.ahead[start])
            if branch == NULL:
                for j in range(start, start + size):
                    free_nodes(merge.node[j])
            else:
                memcpy(children(branch), &merge.node[start], size * sizeof(Node *))
            add_node(merge, branch, merge.ahead[start])
            start += size
        height += 1
    return height
