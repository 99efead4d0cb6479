"""Write the built-in encoder as a TFLite flatbuffer. docs/formats.md describes the graph."""

from collections.abc import Sequence

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from wearlet_export.graphs.layers import ACTIVATION_SCALE, Conv
from wearlet_export.graphs.tflite_graph import Graph


class _Graph(Graph):
    def activation(self, name: str, steps: int, channels: int, int8: bool) -> int:
        return self.tensor([1, 1, steps, channels], name, ACTIVATION_SCALE if int8 else None)

    def convolve(self, layer: Conv, source: int, output: int, int8: bool) -> int:
        if int8:
            weight, bias, scale = layer.quantised()
            bias_scale = scale * np.float32(ACTIVATION_SCALE)
            constants = [self.constant(weight[:, None], scale), self.constant(bias, bias_scale)]
        else:
            constants = [self.constant(layer.weight[:, None]), self.constant(layer.bias)]
        options = schema.Conv2DOptionsT(
            padding=schema.Padding.VALID,
            strideW=layer.stride,
            strideH=1,
            dilationWFactor=layer.dilation,
            fusedActivationFunction=schema.ActivationFunctionType.RELU,
        )
        return self.apply("CONV_2D", [source, *constants], output, options)


def write_tflite(layers: Sequence[Conv], new_samples: int, *, int8: bool, stateful: bool) -> bytes:
    """Return the graph, from [1, 1, time, channel] to [1, 1, frame, embedding].

    It is shaped for `new_samples` a call. A `stateful` one has a further input and output for
    each later layer that carries steps over; a stateless one takes whole windows. With `int8`,
    the first layer stays in float, since the signal's range is not bounded.
    """
    graph = _Graph()
    steps = new_samples + layers[0].carried if stateful else new_samples
    current = graph.activation("samples", steps, layers[0].in_channels, int8=False)
    inputs = [current]
    joined = []
    for index, layer in enumerate(layers):
        quantised = int8 and index > 0
        if int8 and index == 1:
            output = graph.activation("quantised", steps, layer.in_channels, int8=True)
            current = graph.apply("QUANTIZE", [current], output)
        if stateful and index > 0 and layer.carried:
            steps += layer.carried
            state = graph.activation(f"state_{index}", layer.carried, layer.in_channels, quantised)
            output = graph.activation(f"joined_{index}", steps, layer.in_channels, quantised)
            options = schema.ConcatenationOptionsT(axis=2)
            current = graph.apply("CONCATENATION", [state, current], output, options)
            inputs.append(state)
            joined.append(current)
        steps = (steps - layer.carried) // layer.stride
        output = graph.activation(f"conv_{index}", steps, layer.out_channels, quantised)
        current = graph.convolve(layer, current, output, quantised)
    if int8:
        output = graph.activation("frames", steps, layers[-1].out_channels, int8=False)
        current = graph.apply("DEQUANTIZE", [current], output)
    return graph.serialised(inputs, [current, *joined])
