from aucsketch.loops.plain import block_aucs, block_summaries, cells, count_cells

__all__ = ["block_aucs", "block_summaries", "cells", "count_cells"]
