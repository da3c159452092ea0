"""Fits each layer's rounded weights and its bias to the data, in the order in which the layers run."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from qgen.ir.graph import Graph, Node, Op
from qgen.ir.types import UNBOUNDED, Array, Interval
from qgen.numerics.weights import Weights
from qgen.ops.layers import Conv, Dense, Layer
from qgen.ops.recurrent import Recurrent
from qgen.ops.transposed import ConvTranspose
from qgen.progress import tracked
from qgen.quantize.feedback import fit_to_data
from qgen.quantize.observe import held_out
from qgen.quantize.simulate import Batch, Run, evaluate, sample_count, windows

_DAMPINGS = (0.003, 0.03, 0.3, 3.0)
_FEWEST_ROWS = 4096
_ROWS_A_WEIGHT = 16


@dataclass(frozen=True, eq=False)
class _Rows:
    """What a layer is given, as [group, row, weight], and the sums that it should make of that."""

    inputs: Array
    sums: Array

    def some(self, chosen: Array) -> "_Rows":
        return _Rows(self.inputs[:, chosen], self.sums[:, chosen])

    def made_by(self, weights: Weights) -> Array:
        groups, _, depth = self.inputs.shape
        filters = weights.rounded_values().astype(np.float32).reshape(groups, -1, depth)
        return np.asarray(self.inputs @ filters.mT + weights.bias.astype(np.float32).reshape(groups, 1, -1))

    def error(self, weights: Weights, clamp: Interval) -> float:
        return float(np.square(self.made_by(weights).clip(*clamp) - self.sums.clip(*clamp), dtype=np.float64).sum())

    def fitted(self, weights: Weights, damping: float | None, frees_steps: bool) -> Weights:
        """With no damping, only the bias is corrected."""
        if damping is not None:
            weights = fit_to_data(weights, self.inputs, self.sums, damping, frees_steps)
        missing = (self.sums - self.made_by(weights)).mean(axis=1, dtype=np.float64)
        return replace(weights, bias=weights.bias + missing.ravel())


def refine_weights(graph: Graph, batch: Batch, damping: float | None = None) -> Graph:
    """For a calibrated graph. A step that a record gives stays as it is. A given `damping` saves the search for one."""
    count, nodes = sample_count(batch), []
    exact, rough = Run(graph, batch, rounds=False), Run(graph, batch, rounds=True)
    for node in tracked(graph.nodes, len(graph.nodes), "fitting the weights"):
        wanted, given = evaluate(node, exact.inputs(node), count, rounds=False), rough.inputs(node)
        op = _fitted(node, exact.inputs(node) if isinstance(node.op, Recurrent) else given, wanted, damping)
        nodes.append(replace(node, op=op))
        exact.advance(node, wanted)
        rough.advance(node, evaluate(nodes[-1], given, count, rounds=True))
    return replace(graph, nodes=tuple(nodes))


def refine_each_alone(graph: Graph, batch: Batch, names: Collection[str]) -> dict[str, Op]:
    """The operators of these nodes, each fitted as if nothing before it were rounded."""
    exact, ops = Run(graph, batch, rounds=False), {}
    for node in tracked(graph.nodes if names else (), len(graph.nodes), "fitting the weights"):
        wanted = evaluate(node, exact.inputs(node), sample_count(batch), rounds=False)
        if node.name in names:
            ops[node.name] = _fitted(node, exact.inputs(node), wanted, None)
        exact.advance(node, wanted)
    return ops


def _fitted(node: Node, given: list[Array], wanted: Array, damping: float | None) -> Op:
    op, is_held = node.op, held_out(len(wanted))
    if isinstance(op, Recurrent):
        rows, samples = _recurrent_rows(op, given)
        weights = _best(op.weights, rows, is_held[samples], UNBOUNDED, damping)
        return replace(op, weights=replace(weights, values=weights.rounded_values()))
    if isinstance(op, Dense | Conv) and op.weights.format != "float32" and op.weights.frame is None:
        rows, samples = _layer_rows(op, given[0], wanted)
        return replace(op, weights=_best(op.weights, rows, is_held[samples], node.clamp, damping))
    if isinstance(op, ConvTranspose):
        return _with_mean_error_removed(op, wanted - evaluate(node, given, len(wanted), rounds=True), is_held)
    return op


def _best(weights: Weights, rows: _Rows, is_held: Array, clamp: Interval, damping: float | None) -> Weights:
    """The held-out rows choose how far to trust the others, if at all. Then all of them take part."""
    frees_steps = weights.steps is None
    pinned = replace(weights, steps=weights.grid().steps)  # so that they are found only once
    if damping is None:
        fit, held = rows.some(~is_held), rows.some(is_held)
        errors = {each: held.error(fit.fitted(pinned, each, frees_steps), clamp) for each in (None, *_DAMPINGS)}
        damping = min(errors, key=errors.__getitem__)
        if not errors[damping] < held.error(pinned, clamp):
            return weights
    return rows.fitted(pinned, damping, frees_steps)


def _with_mean_error_removed(layer: Layer, missing: Array, is_held: Array) -> Layer:
    by_channel = np.moveaxis(missing, 1 + layer.channel_axis(missing.ndim - 1), -1)
    means = by_channel.reshape(len(missing), -1, layer.weights.channels).mean(axis=1, dtype=np.float64)
    if np.square(means[is_held] - means[~is_held].mean(axis=0)).sum() >= np.square(means[is_held]).sum():
        return layer
    return replace(layer, weights=replace(layer.weights, bias=layer.weights.bias + means.mean(axis=0)))


def _layer_rows(layer: Layer, source: Array, wanted: Array) -> tuple[_Rows, Array]:
    """Enough of the layer's windows, and the sample that each comes from."""
    (images, taps), groups = windows(layer, source), layer.group_count
    total = len(images) * len(taps)
    chosen = _some_rows(total, layer.weights.values[0].size)
    image, pixel = np.divmod(chosen, len(taps))
    inputs = images[image[:, None], taps[pixel]].reshape(len(chosen), taps.shape[1], groups, -1)
    sums = np.moveaxis(wanted, 1 + layer.channel_axis(wanted.ndim - 1), -1).reshape(total, groups, -1)[chosen]
    rows = _Rows(inputs.transpose(2, 0, 1, 3).reshape(groups, len(chosen), -1), sums.transpose(1, 0, 2))
    return rows, chosen * len(source) // total


def _recurrent_rows(op: Recurrent, inputs: list[Array]) -> tuple[_Rows, Array]:
    """Each h of the float model, as the input of the next step."""
    unrolled, steps = replace(op, every_step=True), inputs[0].shape[1]
    states = np.array([unrolled.evaluate(*sample)[:steps] for sample in zip(*inputs, strict=True)], np.float32)
    total = states.size // op.units
    chosen = _some_rows(total, op.units)
    hidden = states.reshape(1, total, op.units)[:, chosen]
    sums = (hidden @ op.weights.filters.T + op.weights.bias).astype(np.float32)
    return _Rows(hidden, sums), chosen * len(states) // total


def _some_rows(total: int, depth: int) -> Array:
    return np.sort(np.random.default_rng(0).permutation(total)[: max(_FEWEST_ROWS, _ROWS_A_WEIGHT * depth)])
