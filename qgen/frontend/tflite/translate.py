"""Walks a TFLite graph: folds what is constant, translates the rest, and collects every problem."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from qgen.discovery import import_modules
from qgen.errors import QgenError
from qgen.frontend.builder import GraphBuilder, check_activation_shape
from qgen.frontend.model import Model, Problem, ReadOptions, UnsupportedError, sha256
from qgen.frontend.tflite import boundary, load
from qgen.frontend.tflite.load import ABSENT, SourceOperator, Subgraph
from qgen.frontend.tflite.node import TRANSLATORS, SourceNode
from qgen.frontend.tflite.scope import Scope, signed_format
from qgen.ir.graph import Arithmetic, Graph, Node, Tensor
from qgen.ops.layout import Reshape

import_modules("qgen.frontend.tflite.operators")


def read_tflite(path: Path, content: bytes, options: ReadOptions) -> Model:
    model = load.parse(path, content)
    source, naming = model.subgraphs[0], boundary.name_tensors(model)
    outputs = boundary.wanted_outputs(path, model, naming, options)
    operators = _needed(source, outputs.values())
    used = {index for operator in operators for index in operator.inputs} | set(outputs.values())
    inputs = {name: index for name, index in naming.inputs.items() if index in used or not options.outputs}
    if not inputs:
        raise QgenError(f"{path} has no input, so there is nothing to compute. Check the export.")
    shapes = boundary.input_shapes(path, model, inputs, options)

    scope = Scope(model, source, GraphBuilder({*naming.tensors, *outputs}), naming.tensors)
    for name, index in inputs.items():
        scope.builder.tensors[name] = Tensor(shapes[name])
        scope.set_format(name, signed_format(source.tensors[index]))
    problems = _translate_all(scope, operators)
    return Model(
        path,
        f"TFLite, schema {load.SCHEMA_VERSION}",
        {path.name: sha256(content)},
        Counter(operator.kind for operator in operators),
        shapes,
        {name: scope.shape(scope.names[i]) if scope.is_computed(i) else None for name, i in outputs.items()},
        tuple(problems),
        None if problems else _finish(path, scope, inputs, outputs),
    )


def _needed(graph: Subgraph, outputs: Iterable[int]) -> list[SourceOperator]:
    """What the outputs depend on, in this call or by way of a variable in a later one."""

    def key(operator: SourceOperator) -> object:
        return operator.options.get("container"), operator.options.get("shared_name")

    handles = {index: key(op) for op in graph.operators if op.kind == "VAR_HANDLE" for index in op.outputs}
    writers: dict[object, list[SourceOperator]] = {}
    for operator in graph.operators:
        assigned = [handles.get(index) for index in operator.inputs[:1] if operator.kind == "ASSIGN_VARIABLE"]
        for written in (*operator.outputs, *assigned):
            writers.setdefault(written, []).append(operator)
    needed = {op for op in graph.operators if not op.outputs and op.kind != "ASSIGN_VARIABLE"}
    pending: list[object] = [*outputs]
    while pending:
        for operator in writers.pop(pending.pop(), ()):
            if operator not in needed:
                needed.add(operator)
                pending += [*operator.inputs, *(handles[index] for index in operator.inputs if index in handles)]
    return [operator for operator in graph.operators if operator in needed]


def _translate_all(scope: Scope, operators: list[SourceOperator]) -> list[Problem]:
    problems = []
    unknown: set[int] = set()  # downstream of a problem, where only operator names can be judged
    for operator in operators:
        name = scope.names[operator.outputs[0]] if operator.outputs else scope.builder.names.fresh(operator.kind)
        try:
            if operator.kind not in TRANSLATORS:
                raise UnsupportedError("this operator is not supported")
            if unknown.isdisjoint(operator.inputs):
                _check_wiring(scope, operator)
                TRANSLATORS[operator.kind].translate(SourceNode(operator, name, scope))
                if not all(map(scope.is_known, operator.outputs)):
                    raise UnsupportedError(f"it cannot have {len(operator.outputs)} outputs")
                continue
        except UnsupportedError as error:
            problems.append(Problem(name, operator.kind, str(error)))
        unknown.update(index for index in operator.outputs if not _assume_as_stored(scope, index))
    return problems


def _check_wiring(scope: Scope, operator: SourceOperator) -> None:
    for index in operator.inputs:
        if index != ABSENT and not scope.is_known(index):
            raise UnsupportedError(f"nothing before it computes its input {scope.names[index]!r}")
    is_taken = any(scope.is_computed(index) or index in scope.constants for index in operator.outputs)
    if is_taken or len(set(operator.outputs)) < len(operator.outputs):
        raise UnsupportedError("it has no output of its own")


def _assume_as_stored(scope: Scope, index: int) -> bool:
    """Take the file's word for a tensor that could not be translated, so that later nodes are judged too."""
    tensor = scope.graph.tensors[index]
    try:
        check_activation_shape(tensor.shape)
        format = signed_format(tensor)
    except UnsupportedError:
        return False
    if any(tensor.dynamic_axes):
        return False
    scope.builder.tensors[scope.names[index]] = Tensor(tensor.shape)
    scope.set_format(scope.names[index], format)
    return True


def _finish(path: Path, scope: Scope, inputs: Mapping[str, int], outputs: Mapping[str, int]) -> Graph:
    builder = scope.builder
    is_quantized = any(tensor.scale for tensor in builder.tensors.values())
    for name, index in outputs.items():
        if not scope.is_computed(index):
            raise QgenError(f"{path}: output {name!r} does not depend on any input. Leave it out with --outputs.")
        own = scope.names[index]
        if name != own:
            builder.add(Node(name, Reshape(scope.shape(own)), (own,), name, (own,)))
            builder.tensors[name] = builder.tensors[own]
    for name, index in {**inputs, **outputs}.items():
        if is_quantized and not builder.tensors[name].is_label:
            dtype = scope.graph.tensors[index].dtype
            dtype = dtype if dtype in load.CODE_TYPES else "float32"
            builder.tensors[name] = replace(builder.tensors[name], boundary_type=dtype)

    live = {*inputs, *outputs}
    for node in reversed(builder.nodes):
        if node.output in live:
            live.update(node.inputs)
    nodes = tuple(node for node in builder.nodes if node.output in live)
    graph = Graph(
        str(path),
        nodes,
        {name: tensor for name, tensor in builder.tensors.items() if name in live},
        tuple(inputs),
        tuple(outputs),
        Arithmetic.TFLITE if is_quantized else Arithmetic.OWN,
        notes=tuple(scope.notes),
        absent=frozenset(scope.names) - {node.name for node in nodes} - live,
    )
    graph.check()
    return graph
