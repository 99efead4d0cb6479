"""Put a TFLite flatbuffer together, an operator at a time."""

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

_TYPES = {
    "float32": schema.TensorType.FLOAT32,
    "int8": schema.TensorType.INT8,
    "int32": schema.TensorType.INT32,
}
_SCHEMA_VERSION = 3


class Graph:
    """Collects tensors and operators. Each method returns the index of the tensor that it made."""

    def __init__(
        self,
        buffers: list[Any] | None = None,
        tensors: list[Any] | None = None,
        codes: list[Any] | None = None,
    ) -> None:
        """Start afresh, or add to the lists of a model that was unpacked."""
        self.buffers = buffers or [schema.BufferT()]  # the format reserves buffer 0 for "no data"
        self.tensors = tensors or []
        self.codes = codes or []
        self.operators: list[Any] = []
        self._code_indices: dict[int, int] = {}

    def tensor(self, shape: Sequence[int], name: str = "", int8_scale: float | None = None) -> int:
        """Add a tensor that is computed: of floats, or with a scale of int8 from zero upwards."""
        tensor = schema.TensorT(shape=list(shape), name=name)
        tensor.type = _TYPES["float32" if int8_scale is None else "int8"]
        if int8_scale is not None:
            tensor.quantization = schema.QuantizationParametersT(
                scale=[int8_scale], zeroPoint=[-128]
            )
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def constant(self, values: NDArray[Any], scale: NDArray[np.float32] | None = None) -> int:
        """Add a tensor of fixed values, with a scale for each output if they are integers."""
        self.buffers.append(schema.BufferT(data=np.frombuffer(values.tobytes(), np.uint8)))
        tensor = schema.TensorT(shape=list(values.shape), buffer=len(self.buffers) - 1)
        tensor.type = _TYPES[values.dtype.name]
        if scale is not None:
            tensor.quantization = schema.QuantizationParametersT(
                scale=scale.tolist(), zeroPoint=[0] * len(scale)
            )
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def apply(self, name: str, inputs: list[int], output: int, options: Any = None) -> int:
        """Add the built-in operator of this name."""
        code = getattr(schema.BuiltinOperator, name)
        if code not in self._code_indices:
            self._code_indices[code] = len(self.codes)
            self.codes.append(schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code))
        operator = schema.OperatorT(self._code_indices[code], inputs, [output])
        if options is not None:
            kind = type(options).__name__.removesuffix("T")
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, kind)
            operator.builtinOptions = options
        self.operators.append(operator)
        return output

    def serialised(self, inputs: list[int], outputs: list[int]) -> bytes:
        """Return the .tflite file."""
        model = schema.ModelT(version=_SCHEMA_VERSION, buffers=self.buffers)
        model.operatorCodes = self.codes
        model.subgraphs = [schema.SubGraphT(self.tensors, inputs, outputs, self.operators, "main")]
        return packed(model)


def packed(model: Any) -> bytes:
    """Return a `schema.ModelT` as a .tflite file."""
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


class FloatGraph(Graph):
    """Arithmetic on matrices of floats, which works out the shape of each result."""

    def _shape(self, tensor: int) -> list[int]:
        return [int(length) for length in self.tensors[tensor].shape]

    def integers(self, *values: int) -> int:
        """Add a tensor of fixed integers."""
        return self.constant(np.array(values, np.int32))

    def input(self, shape: Sequence[int]) -> int:
        """Add the graph's input."""
        return self.tensor(shape, "samples")

    def reshaped(self, tensor: int, shape: Sequence[int]) -> int:
        """Give a tensor another shape."""
        return self.apply("RESHAPE", [tensor, self.integers(*shape)], self.tensor(shape))

    def flattened(self, tensor: int) -> int:
        """Lay a tensor out as one row."""
        result = self.tensor([1, int(np.prod(self._shape(tensor)))])
        return self.apply("RESHAPE", [tensor, self.integers(1, -1)], result)

    def transposed(self, matrix: int) -> int:
        """Swap rows and columns."""
        result = self.tensor(self._shape(matrix)[::-1])
        return self.apply("TRANSPOSE", [matrix, self.integers(1, 0)], result)

    def columns(self, matrix: int, start: int, end: int) -> int:
        """Take the columns from `start` up to, but not including, `end`."""
        shape = [self._shape(matrix)[0], end - start]
        inputs = [matrix, self.integers(0, start), self.integers(*shape)]
        return self.apply("SLICE", inputs, self.tensor(shape))

    def joined(self, matrices: list[int]) -> int:
        """Put matrices side by side."""
        shapes = [self._shape(matrix) for matrix in matrices]
        result = self.tensor([shapes[0][0], sum(columns for _, columns in shapes)])
        return self.apply("CONCATENATION", matrices, result, schema.ConcatenationOptionsT(axis=1))

    def elementwise(self, name: str, matrix: int, other: int | NDArray[Any] | None = None) -> int:
        """Apply an operator such as "LOG", or one such as "ADD" with a tensor or fixed values."""
        if isinstance(other, np.ndarray):
            other = self.constant(other.astype(np.float32))
        inputs = [matrix] if other is None else [matrix, other]
        options = None if other is None else getattr(schema, f"{name.title()}OptionsT")()
        return self.apply(name, inputs, self.tensor(self._shape(matrix)), options)

    def over_rows(self, name: str, matrix: int) -> int:
        """Reduce each row to one value, with an operator such as "MEAN"."""
        result, options = self.tensor([self._shape(matrix)[0], 1]), schema.ReducerOptionsT(True)
        return self.apply(name, [matrix, self.integers(1)], result, options)

    def dense(self, matrix: int, weights: NDArray[Any]) -> int:
        """Return `matrix @ weights.T`."""
        result = self.tensor([self._shape(matrix)[0], len(weights)])
        inputs = [matrix, self.constant(weights.astype(np.float32)), -1]
        return self.apply("FULLY_CONNECTED", inputs, result, schema.FullyConnectedOptionsT())

    def row_products(self, first: int, second: int) -> int:
        """Return `first @ second.T`."""
        result = self.tensor([self._shape(first)[0], self._shape(second)[0]])
        options = schema.BatchMatMulOptionsT(adjY=True)
        return self.apply("BATCH_MATMUL", [first, second], result, options)
