"""Ten replicas' sketches, from their bytes to all figures, against one `roc_auc_score` call on their union."""

from aucwatch.pool.merge import merge
from aucwatch.pool.sketch.decode import decode
from aucwatch.pool.sketch.format import PairColumns
from tests.benchmarks.bench_figures import against_scikit_learn, scored
from tests.benchmarks.result import Result
from tests.daemon.pool.sketches import BINARY, WEIGHTED, sketch_bytes, tally_of

REPLICAS = 10
WINDOW = 100_000


def pooled(weighted):
    pairs = scored(REPLICAS * WINDOW, 0.1, weighted)
    shares = [pairs[replica::REPLICAS] for replica in range(REPLICAS)]
    sketches = [
        sketch_bytes(PairColumns(share.score, share.label, share.weight), WEIGHTED)
        if weighted
        else sketch_bytes(tally_of(share.score, share.label), BINARY)
        for share in shares
    ]

    def figures():
        (window,) = merge({str(replica): decode(data) for replica, data in enumerate(sketches)}, all_replicas=True)
        return window.figures

    kind = "weighted " if weighted else ""
    work = f"Pooling ten {kind}windows of {WINDOW:,}, from sketch bytes to all figures"
    yield against_scikit_learn(work, figures, lambda: pairs, at_most=1)
    yield Result(f"Sketch of one {kind}window, no two scores alike", len(sketches[0]) / WINDOW, " bytes a pair")


def run():
    yield from pooled(weighted=False)
    yield from pooled(weighted=True)
