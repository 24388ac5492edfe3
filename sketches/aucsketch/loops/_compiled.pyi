from aucsketch.loops.plain import bet, block_aucs, block_summaries, cells, compare_cells, count_cells

__all__ = ["bet", "block_aucs", "block_summaries", "cells", "compare_cells", "count_cells"]
