from aucsketch.loops.plain import block_aucs, block_summaries, cells, compare_cells, count_cells

__all__ = ["block_aucs", "block_summaries", "cells", "compare_cells", "count_cells"]
