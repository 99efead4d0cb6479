"""An ONNX or TFLite file from elsewhere, run just as it is."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from wearlet_edge.errors import BundleError, WearletError
from wearlet_edge.model.bundle import LITERT, MAX_BUNDLE_BYTES, ONNXRUNTIME
from wearlet_edge.model.engines import litert_interpreter, onnxruntime_session

# A bundle must have room for the model and its int8 form.
MAX_MODEL_BYTES = MAX_BUNDLE_BYTES // 2
_REASON_CHARACTERS = 300
_ONNX_INPUT_TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64}


class ForeignModel(ABC):
    """A model with one input.

    Attributes:
        graph: The file's content, with any weights from other files put in.
        input_shape: None stands for a length that the model leaves open.
        precision: "int8" if its weights are integers, and otherwise "float".
    """

    engine: str
    graph: bytes
    input_shape: list[int | None]
    precision: str

    @abstractmethod
    def run(self, values: np.ndarray) -> list[np.ndarray]:
        """Return each output for one input. Both are real numbers, whatever the model stores."""


def _too_large(path: Path) -> BundleError:
    return BundleError(f"{path} has over {MAX_MODEL_BYTES >> 20} MB, which is the limit")


def _sole_input(inputs: list[Any], path: Path) -> Any:
    if len(inputs) != 1:
        raise BundleError(f"{path} has {len(inputs)} inputs, but wearlet gives just one window")
    return inputs[0]


def onnx_messages(message: Any) -> Iterator[Any]:
    """Give a protobuf message and all that are nested in it."""
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for nested in [value] if hasattr(value, "ListFields") else value:
                yield from onnx_messages(nested)


class OnnxModel(ForeignModel):
    """Weights in other files are read only from the model's own folder."""

    engine = ONNXRUNTIME

    def __init__(self, path: Path) -> None:
        import onnx
        from onnx.external_data_helper import (
            ExternalDataInfo,
            load_external_data_for_tensor,
            uses_external_data,
        )

        model, folder = onnx.load_from_string(path.read_bytes()), path.parent.resolve()
        tensors = [own for own in onnx_messages(model) if isinstance(own, onnx.TensorProto)]
        size = path.stat().st_size
        for tensor in filter(uses_external_data, tensors):
            place = ExternalDataInfo(tensor)
            file = (folder / place.location).resolve()
            if not file.is_relative_to(folder):
                raise BundleError(f"{path} names weights outside its folder, which are not read")
            if not file.is_file():
                raise BundleError(
                    f"{path} keeps its weights in {place.location}. Put that beside it"
                )
            size += place.length or file.stat().st_size
            if size > MAX_MODEL_BYTES:
                raise _too_large(path)
            load_external_data_for_tensor(tensor, str(folder))
            tensor.data_location = onnx.TensorProto.DEFAULT
            del tensor.external_data[:]
        self.graph = model.SerializeToString()
        self._session = onnxruntime_session(self.graph)
        self._input = _sole_input(self._session.get_inputs(), path)
        if self._input.type not in _ONNX_INPUT_TYPES:
            raise BundleError(
                f"{path} takes a {self._input.type}, and does not say how signal becomes that. "
                "Export it with an input of floats"
            )
        self.input_shape = [own if isinstance(own, int) else None for own in self._input.shape]
        integers = (onnx.TensorProto.INT8, onnx.TensorProto.UINT8)
        self.precision = "int8" if any(own.data_type in integers for own in tensors) else "float"

    def run(self, values: np.ndarray) -> list[np.ndarray]:
        feed = {self._input.name: values.astype(_ONNX_INPUT_TYPES[self._input.type])}
        outputs = self._session.run(None, feed)
        # scikit-learn's exporter gives the probabilities as a dictionary for each row.
        return [
            np.array(list(own[0].values()) if isinstance(own, list) else own) for own in outputs
        ]


class TfliteModel(ForeignModel):
    """An input or an output of integers is converted by its own scale."""

    engine = LITERT

    def __init__(self, path: Path) -> None:
        self.graph = path.read_bytes()
        self._interpreter = litert_interpreter(self.graph)
        self._input = _sole_input(self._interpreter.get_input_details(), path)
        self.input_shape = [int(own) if own > 0 else None for own in self._input["shape_signature"]]
        self._shape = tuple(self._input["shape"])
        self._outputs = self._interpreter.get_output_details()
        types = {own["dtype"] for own in self._interpreter.get_tensor_details()}
        self.precision = "int8" if types & {np.int8, np.uint8} else "float"

    def run(self, values: np.ndarray) -> list[np.ndarray]:
        interpreter, (scale, zero) = self._interpreter, self._input["quantization"]
        if values.shape != self._shape:
            interpreter.resize_tensor_input(self._input["index"], values.shape)
            interpreter.allocate_tensors()
            self._shape = values.shape
        if scale:
            limits = np.iinfo(self._input["dtype"])
            values = np.clip(np.rint(values / scale) + zero, limits.min, limits.max)
        interpreter.set_tensor(self._input["index"], values.astype(self._input["dtype"]))
        interpreter.invoke()
        outputs = []
        for detail in self._outputs:
            output, (scale, zero) = interpreter.get_tensor(detail["index"]), detail["quantization"]
            outputs.append((output.astype(np.float32) - zero) * scale if scale else output)
        return outputs


FOREIGN_MODELS: dict[str, type[OnnxModel | TfliteModel]] = {
    ".onnx": OnnxModel,
    ".tflite": TfliteModel,
}


def engine_failure(path: Path, error: Exception) -> BundleError:
    """Return the error for a model that its engine cannot load or run."""
    reason = " ".join(str(error).split())[:_REASON_CHARACTERS]
    return BundleError(
        f"{path} cannot be run here: it is damaged, or uses an operator that the engine lacks "
        f"({reason})"
    )


def open_foreign(path: Path) -> ForeignModel:
    """Open a model by its suffix. Raises BundleError."""
    if path.suffix.lower() not in FOREIGN_MODELS:
        raise BundleError(f"{path} is neither .onnx nor .tflite. Export the model as one of those")
    try:
        if path.stat().st_size > MAX_MODEL_BYTES:
            raise _too_large(path)
        return FOREIGN_MODELS[path.suffix.lower()](path)
    except OSError as error:
        raise BundleError(f"cannot read {path}: {error.strerror}") from error
    except WearletError:
        raise
    except Exception as error:  # the errors of protobuf and the engines share no other base
        raise engine_failure(path, error) from error
