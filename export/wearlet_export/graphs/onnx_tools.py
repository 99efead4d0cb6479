"""Changes to an ONNX graph that we did not write ourselves."""

import contextlib
import io
import logging
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import onnx

from wearlet_edge.model.foreign import onnx_messages
from wearlet_edge.signal.samples import Signal


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """The converters narrate on standard output, which belongs to results."""
    with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")
        logging.disable(logging.WARNING)
        try:
            yield
        finally:
            logging.disable(logging.NOTSET)


def stripped(model: onnx.ModelProto) -> bytes:
    """Serialise a model without the paths and stack traces that an exporter leaves on every node."""
    for message in list(onnx_messages(model)):
        for field in ("metadata_props", "doc_string"):
            if hasattr(message, field):
                message.ClearField(field)
    return bytes(model.SerializeToString())


def quantised(graph: bytes, range_windows: Signal) -> bytes:
    """Return the int8 form of an encoder. `range_windows` set the range of each activation."""
    from onnxruntime import quantization

    name = onnx.load_from_string(graph).graph.input[0].name
    feeds = ({name: window[None, None]} for window in range_windows)

    class Reader:
        def get_next(self) -> dict[str, Signal] | None:
            return next(feeds, None)

    with tempfile.TemporaryDirectory() as folder, quiet():
        path = Path(folder, "encoder.onnx")
        path.write_bytes(graph)
        quantization.quantize_static(
            path,
            path,
            Reader(),
            op_types_to_quantize=["Conv", "Gemm", "MatMul"],
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
        )
        return stripped(onnx.load(path))
