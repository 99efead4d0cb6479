"""Turn a TFLite model into an encoder."""

from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from wearlet_export.graphs.tflite_graph import FloatGraph, packed
from wearlet_export.importing.layout import Layout
from wearlet_export.importing.rewriting import Rewriter
from wearlet_export.importing.tracing import Role, Step, find_ends

_OPERATORS: dict[Role, str] = {
    "activation": "SOFTMAX LOG_SOFTMAX LOGISTIC",
    "plain": "RESHAPE SQUEEZE EXPAND_DIMS TRANSPOSE CAST QUANTIZE DEQUANTIZE",
    "arithmetic": "ADD SUB MUL DIV",
    "dense": "FULLY_CONNECTED BATCH_MATMUL",
}
_ROLES = {
    getattr(schema.BuiltinOperator, name): role
    for role, names in _OPERATORS.items()
    for name in names.split()
}


def _unpacked(graph: bytes) -> Any:
    model = schema.ModelT.InitFromPackedBuf(graph, 0)
    # A converter may put the weights after the flatbuffer, at offsets that repacking would spoil.
    for buffer in model.buffers:
        if buffer.offset > 1:
            buffer.data = np.frombuffer(graph, np.uint8, buffer.size, buffer.offset)
            buffer.offset = buffer.size = 0
    return model


class TfliteRewriter(Rewriter):
    """An input of integers gets a quantiser before it, so the encoder always takes floats."""

    def __init__(self, graph: bytes, output: int, *, is_classifier: bool) -> None:
        self._graph = graph
        model = _unpacked(graph)
        main = model.subgraphs[0]
        computed = {int(main.inputs[0])}
        steps: dict[int, Step[int]] = {}
        for operator in main.operators:
            if sources := [int(tensor) for tensor in operator.inputs if tensor in computed]:
                code = model.operatorCodes[operator.opcodeIndex]
                role = _ROLES.get(max(code.builtinCode, code.deprecatedBuiltinCode), "other")
                computed.update(map(int, operator.outputs))
                steps |= dict.fromkeys(map(int, operator.outputs), Step(role, sources[0]))
        self._ends = find_ends(int(main.outputs[output]), steps, is_classifier=is_classifier)
        self.are_logits, self.has_features = self._ends.are_logits, self._ends.features is not None

    def encoder(self, layout: Layout, window: int, channels: int, *, with_features: bool) -> bytes:
        model = _unpacked(self._graph)
        main = model.subgraphs[0]
        original_input, original_operators = int(main.inputs[0]), main.operators
        graph = FloatGraph(model.buffers, main.tensors, model.operatorCodes)

        def is_float(tensor: int) -> bool:
            return bool(main.tensors[tensor].type == schema.TensorType.FLOAT32)

        samples = graph.input([1, 1, window, channels])
        matrix = graph.reshaped(samples, [window, channels])
        if layout.order == "channels-first":
            matrix = graph.transposed(matrix)
        main.tensors[original_input].shape = layout.shape
        if is_float(original_input):
            graph.apply("RESHAPE", [matrix, graph.integers(*layout.shape)], original_input)
        else:
            graph.apply("QUANTIZE", [graph.reshaped(matrix, layout.shape)], original_input)
        graph.operators += original_operators

        ends = [self._ends.scores]
        if with_features and self._ends.features is not None:
            ends.append(self._ends.features)
        parts = []
        for end in ends:
            if not is_float(end):
                end = graph.apply("DEQUANTIZE", [end], graph.tensor(main.tensors[end].shape))
            parts.append(graph.flattened(end))
        main.inputs, main.outputs = [samples], [graph.joined(parts)]
        main.operators = graph.operators
        model.signatureDefs = model.metadata = model.description = None
        return packed(model)
