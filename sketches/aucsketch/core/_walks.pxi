# Walks over a whole subtree of the B+-tree in _btree.pyx, in score order.


cdef double *export(Node *node, double *out, Py_ssize_t rows) noexcept nogil:
    """Write scores at `out`, and their positives and negatives in the two columns after. Returns the next place."""
    cdef Py_ssize_t i
    cdef Tally tally
    if node.kind == BRANCH:
        for i in range(node.size):
            fetch(children(node)[i], sizeof(SmallLeaf))
        for i in range(node.size):
            out = export(children(node)[i], out, rows)
        return out
    for i in range(node.size):
        tally = before(node, i + 1) - before(node, i)
        out[i] = score_of(node.key[i])
        out[rows + i] = count_of(tally, True)
        out[2 * rows + i] = count_of(tally, False)
    return out + node.size


cdef Py_ssize_t check_nodes(Node *node, int height, Key low, Key high, Py_ssize_t capacity) except -1:
    """Assert that a subtree is sound and lies in (low, high]. Returns the number of its distinct scores."""
    cdef Py_ssize_t distinct = 0, i
    cdef Node *child
    assert 0 < node.size < capacity and before(node, 0) == 0 and (node.kind == BRANCH) == (height > 0)
    for i in range(node.size, SLOTS):
        assert node.key[i] == UINT64_MAX
    for i in range(node.size):
        assert low < node.key[i] <= high and before(node, i) < before(node, i + 1)
        if height:
            child = children(node)[i]
            assert child.size >= capacity // 3 and before(child, child.size) == before(node, i + 1) - before(node, i)
            distinct += check_nodes(child, height - 1, low, node.key[i], capacity)
        low = node.key[i]
    assert height == 0 or low == high
    return distinct if height else node.size
