"""Turn an ONNX model into an encoder."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from wearlet_export.graphs.onnx_tools import stripped
from wearlet_export.importing.layout import Layout
from wearlet_export.importing.rewriting import Rewriter
from wearlet_export.importing.tracing import Role, Step, find_ends

_OPERATORS: dict[Role, str] = {
    "activation": "Softmax LogSoftmax Sigmoid",
    "plain": "Identity Reshape Flatten Squeeze Unsqueeze Transpose Cast Dropout ZipMap "
    "QuantizeLinear DequantizeLinear DynamicQuantizeLinear",
    "arithmetic": "Add Sub Mul Div Concat QLinearAdd QLinearSoftmax Scaler",
    "dense": "Gemm MatMul MatMulInteger QLinearMatMul QGemm",
}
_ROLES = {name: role for role, names in _OPERATORS.items() for name in names.split()}
# Their results are integers, whose scale may change from one window to the next.
_QUANTISERS = ("QuantizeLinear", "DynamicQuantizeLinear")
_PREFIX = "wearlet/"
_USUAL_OPSET = 13


class OnnxRewriter(Rewriter):
    """The nodes that it adds are valid in every opset from 6 on."""

    def __init__(self, graph: bytes, output: int, *, is_classifier: bool) -> None:
        self._graph = graph
        model = onnx.load_from_string(graph)
        computed = {_input_of(model).name}
        steps: dict[str, Step[str]] = {}
        # Each of these tensors stands for another, of real numbers.
        self._plain: dict[str, str] = {}
        for node in model.graph.node:
            if sources := [name for name in node.input if name in computed]:
                computed.update(node.output)
                steps |= dict.fromkeys(
                    node.output, Step(_ROLES.get(node.op_type, "other"), sources[0])
                )
                if node.op_type in (*_QUANTISERS, "ZipMap"):
                    self._plain[node.output[0]] = sources[0]
        self._ends = find_ends(model.graph.output[output].name, steps, is_classifier=is_classifier)
        self.are_logits, self.has_features = self._ends.are_logits, self._ends.features is not None

    def encoder(self, layout: Layout, window: int, channels: int, *, with_features: bool) -> bytes:
        model = onnx.load_from_string(self._graph)
        graph, original = model.graph, _input_of(model)

        def node(operator: str, inputs: list[str], name: str, **attributes: Any) -> onnx.NodeProto:
            return helper.make_node(operator, inputs, [name], **attributes)

        def shape(name: str, lengths: list[int]) -> onnx.NodeProto:
            value = numpy_helper.from_array(np.array(lengths, np.int64))
            return node("Constant", [], _PREFIX + name, value=value)

        samples, turned, shaped, row = (
            _PREFIX + own for own in ("samples", "turned", "shaped", "row")
        )
        axes = [0, 1, 3, 2] if layout.order == "channels-first" else [0, 1, 2, 3]
        before = [
            shape("shape", layout.shape),
            node("Transpose", [samples], turned, perm=axes),
            node("Reshape", [turned, _PREFIX + "shape"], shaped),
            node("Cast", [shaped], original.name, to=original.type.tensor_type.elem_type),
        ]
        ends = [self._ends.scores]
        if with_features and self._ends.features:
            ends.append(self._ends.features)
        after = [shape("flat", [1, -1])]
        parts = [f"{_PREFIX}part_{number}" for number in range(len(ends))]
        for end, part in zip(ends, parts, strict=True):
            after.append(
                node("Cast", [self._plain.get(end, end)], part + "_float", to=TensorProto.FLOAT)
            )
            after.append(node("Reshape", [part + "_float", _PREFIX + "flat"], part))
        after.append(node("Concat", parts, row, axis=1))

        nodes = [*before, *graph.node, *after]
        new_input = helper.make_tensor_value_info(
            samples, TensorProto.FLOAT, [1, 1, window, channels]
        )
        # Old exporters list the weights among the inputs too.
        inputs = [new_input, *(own for own in graph.input if own.name != original.name)]
        output = helper.make_tensor_value_info(row, TensorProto.FLOAT, [1, None])
        graph.CopyFrom(
            helper.make_graph(
                nodes,
                "encoder",
                inputs,
                [output],
                graph.initializer,
                sparse_initializer=graph.sparse_initializer,
            )
        )
        if not any(opset.domain in ("", "ai.onnx") for opset in model.opset_import):
            model.opset_import.append(helper.make_opsetid("", _USUAL_OPSET))
        return stripped(model)


def _input_of(model: onnx.ModelProto) -> onnx.ValueInfoProto:
    weights = {tensor.name for tensor in model.graph.initializer}
    found: onnx.ValueInfoProto = next(own for own in model.graph.input if own.name not in weights)
    return found
