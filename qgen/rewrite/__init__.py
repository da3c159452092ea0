"""Graph to Graph. docs/architecture.md gives the rules that every pass keeps."""

from qgen.ir.graph import Graph
from qgen.rewrite.driver import run_passes
from qgen.rewrite.fold_affine import FOLD_AFFINE
from qgen.rewrite.fuse_clamp import FUSE_CLAMP
from qgen.rewrite.settle_weights import SETTLE_WEIGHTS

PASSES = (FOLD_AFFINE, FUSE_CLAMP, SETTLE_WEIGHTS)


def rewrite(graph: Graph) -> Graph:
    return run_passes(graph, PASSES)
