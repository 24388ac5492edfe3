"""Loops over scores and blocks. `plain` says what each does, and serves where `_compiled.pyx` is not built."""

try:
    from aucsketch.loops._compiled import bet, block_aucs, block_summaries, cells, compare_cells, count_cells
except ImportError:
    from aucsketch.loops.plain import bet, block_aucs, block_summaries, cells, compare_cells, count_cells

__all__ = ["bet", "block_aucs", "block_summaries", "cells", "compare_cells", "count_cells"]
