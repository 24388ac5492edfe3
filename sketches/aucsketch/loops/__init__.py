"""Loops over every score. `plain` says what each does, and serves where there was no compiler for `_compiled.pyx`."""

try:
    from aucsketch.loops._compiled import block_aucs, block_summaries, cells, compare_cells, count_cells
except ImportError:
    from aucsketch.loops.plain import block_aucs, block_summaries, cells, compare_cells, count_cells

__all__ = ["block_aucs", "block_summaries", "cells", "compare_cells", "count_cells"]
