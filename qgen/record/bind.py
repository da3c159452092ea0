"""Puts a record's scales on the faithful graph, before any rewrite."""

from dataclasses import replace

import numpy as np

from qgen.errors import QgenError
from qgen.ir.graph import Arithmetic, Graph, Node, Scale
from qgen.ir.program import Note
from qgen.ir.types import Format, Interval
from qgen.ops.binary import PRelu
from qgen.ops.elementwise import Affine
from qgen.ops.functions import Function
from qgen.ops.layers import Layer
from qgen.record.entry import Entry, Record
from qgen.record.keys import BadEntryError, Keys, Place

_FP8, _HIF8 = "FLOAT8_E4M3FN", "HIFLOAT8"
_LARGEST_VALUE = {_FP8: 448.0, _HIF8: 32768.0}
_WEIGHT_BITS = {"INT8": 8, "INT7": 7, "INT6": 6}


def bind_record(graph: Graph, record: Record, has_data: bool, keep_fp8: bool = False) -> Graph:
    if graph.arithmetic is not Arithmetic.OWN:
        raise QgenError(f"{graph.source} is quantized already and keeps its own scales. Leave out --record.")
    binder, problems = _Binder(graph, {entry.key for entry in record.entries}), []
    for entry in record.entries:
        try:
            _check_supported(entry, has_data)
            binder.bind(entry)
        except BadEntryError as error:
            problems.append(f"\n  line {entry.line}, key {entry.key!r}: {error}")
    if problems:
        raise QgenError(
            f"{record.path} cannot be used with {graph.source}:{''.join(problems)}\n"
            "Correct these entries, or write a new record with `qgen calibrate`."
        )
    return binder.finish()


def _check_supported(entry: Entry, has_data: bool) -> None:
    if entry.weight_only or entry.scale_d is None:
        raise BadEntryError(f"weight-only entries (here {entry.wts_type}, with no scale_d) are not supported")
    if entry.act_type not in ("INT8", "INT16", *_LARGEST_VALUE):
        raise BadEntryError(f"{entry.act_type} activations are not supported")
    if entry.wts_type not in (*_WEIGHT_BITS, *_LARGEST_VALUE):
        raise BadEntryError(f"{entry.wts_type} weights are not supported")
    if entry.awq_result_path or entry.lut_result_path or entry.quant_result_path:
        raise BadEntryError("entries that refer to a .pt file are not supported")
    if entry.act_type == _HIF8 and not has_data:
        raise BadEntryError(f"the range of {_HIF8} is too wide to give an int8 step; add sample inputs with --calib")


def _input_scale(entry: Entry) -> Scale:
    assert entry.scale_d is not None
    source = f"record entry {entry.key!r}"
    if entry.act_type in ("INT8", "INT16"):
        return Scale(Format(entry.act_type.lower(), entry.scale_d, entry.offset_d), source)
    limit = _LARGEST_VALUE[entry.act_type] * entry.scale_d
    return Scale(Format.covering(Interval(-limit, limit), "int8"), source, is_limit=True)


class _Binder:
    def __init__(self, graph: Graph, all_keys: set[str]) -> None:
        self._graph = graph
        self._keys = Keys(graph)
        self._all_keys = all_keys
        self._nodes = {node.name: node for node in graph.nodes}
        self._tensors = dict(graph.tensors)
        self._notes: list[Note] = []
        self._float_layers: list[str] = []

    def bind(self, entry: Entry) -> None:
        place = self._keys.find(entry.key)
        names_layer = place.slot is None and any(isinstance(node.op, Layer) for node in place.nodes)
        if (entry.balance or len(entry.scale_w) > 1) and not names_layer and place != Place():
            raise BadEntryError("it has scale_w or tensor_balance_factor, but names no layer with weights")
        if place.tensor is not None:
            self._tensors[place.tensor] = replace(self._tensors[place.tensor], scale=_input_scale(entry))
        elif not place.nodes:
            self._notes.append(
                Note((entry.key,), "its record entry is not needed: it does not run on the device", "scales")
            )
        else:
            later = self._keys.later_calls(entry.key, place.nodes[0])
            unlisted = [node for node in later if self._all_keys.isdisjoint((node.name, *node.aliases))]
            for node in (*place.nodes, *unlisted):
                self._nodes[node.name] = self._bind_node(self._nodes[node.name], place.slot, entry)

    def finish(self) -> Graph:
        if self._float_layers:
            text = (
                f"{len(self._float_layers)} FP8 or HiF8 entries are compiled to int8: activations within the recorded "
                "range, and weight steps from the weights"
            )
            self._notes.append(Note(tuple(self._float_layers), text, "summary"))
        notes = (*self._graph.notes, *self._notes)
        return replace(self._graph, nodes=tuple(self._nodes.values()), tensors=self._tensors, notes=notes)

    def _bind_node(self, node: Node, slot: int | None, entry: Entry) -> Node:
        slots = [node.slot(position) for position in range(len(node.inputs))]
        if slot is not None and slot not in slots:
            if slot > 2 or not isinstance(node.op, Layer | Affine | Function | PRelu):
                raise BadEntryError(f"node {node.name!r} has no computed input {slot}")
            text = f"input {slot} is a constant, so entry {entry.key!r} is not needed"
            self._notes.append(Note(node.origins, text, "scales"))
            return node

        position, scale = 0 if slot is None else slots.index(slot), _input_scale(entry)
        if position in node.reads and node.reads[position].format != scale.format:
            raise BadEntryError(f"{node.reads[position].source} gives this input of {node.name!r} another scale")
        if _LARGEST_VALUE.keys() & {entry.act_type, entry.wts_type}:
            self._float_layers.append(node.name)
        text = f"reads {node.inputs[position]!r} as {scale.source} says: {scale.format}"
        self._notes.append(Note(node.origins, text, "scales"))
        if entry.scale_h is not None or entry.scale_r:
            text = "scale_h and scale_r are not needed: its state has 16 bits, and each row of R a step of its own"
            self._notes.append(Note(node.origins, text, "scales"))
        op = _with_steps(node.op, entry, scale.source) if slot is None and isinstance(node.op, Layer) else node.op
        return replace(node, op=op, reads={**node.reads, position: scale})


def _with_steps(layer: Layer, entry: Entry, source: str) -> Layer:
    weights = layer.weights
    is_by_gate = len(entry.scale_r) == len(entry.scale_w) > 0 and weights.channels % len(entry.scale_w) == 0
    if len(entry.scale_w) not in (0, 1, weights.channels) and not is_by_gate:
        raise BadEntryError(
            f"it has {len(entry.scale_w)} values of scale_w, and the layer takes 1 or {weights.channels}"
        )
    if len(entry.balance) not in (0, layer.input_channels):
        raise BadEntryError(
            f"it has {len(entry.balance)} values of tensor_balance_factor, and the layer takes {layer.input_channels}"
        )
    if entry.balance:
        weights = replace(weights, balance=np.array(entry.balance))
    if entry.scale_w and entry.wts_type in _WEIGHT_BITS:
        steps = np.repeat(entry.scale_w, weights.channels // len(entry.scale_w))
        weights = replace(weights, steps=steps, source=source, bits=_WEIGHT_BITS[entry.wts_type])
    return replace(layer, weights=weights)
