"""Convert a user's own encoder: to ONNX through torch, to TFLite through the optional converter."""

import importlib.util
import logging
import re
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch

from wearlet_edge.errors import WearletError
from wearlet_edge.model.bundle import LITERT, ONNXRUNTIME
from wearlet_edge.signal.samples import Signal
from wearlet_export.graphs.layers import Graphs
from wearlet_export.graphs.onnx_tools import quantised, quiet, stripped

log = logging.getLogger("wearlet")


def _cause(error: BaseException) -> str:
    """Name the operator behind a converter's error, or else give the innermost reason."""
    while error.__cause__:
        error = error.__cause__
    text = str(error)
    if found := re.search(r"\b((?:aten|prims)[.:]+\w+)|op='([\w.]+)", text):
        return f"the operator {found[1] or found[2]} is not supported"
    first_line = text.strip().partition("\n")[0]
    return first_line[:300]


def _onnx_float(program: torch.export.ExportedProgram, example: torch.Tensor) -> bytes:
    exported = torch.onnx.export(program, (example,), input_names=["samples"], verbose=False)
    assert exported is not None
    return stripped(exported.model_proto)


def _tflite(program: torch.export.ExportedProgram, example: torch.Tensor) -> bytes:
    import litert_torch

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "encoder.tflite")
        litert_torch.convert(program.module(), (example,)).export(str(path))
        return path.read_bytes()


def convert_program(program: torch.export.ExportedProgram, range_windows: Signal) -> Graphs:
    """Convert a program that takes [1, 1, time, channel]. `range_windows` set the int8 ranges.

    Only float ONNX must succeed. Any other graph that fails is left out, with a warning.

    Raises:
        WearletError: The program cannot be converted to ONNX. The message names the operator.
    """
    example = torch.tensor(range_windows[:1])[None]
    try:
        with quiet():
            float_onnx = _onnx_float(program, example)
    except Exception as error:  # the exporter wraps errors of every kind
        raise WearletError(f"cannot export this encoder to ONNX: {_cause(error)}") from error
    graphs = {(ONNXRUNTIME, "float"): float_onnx}
    optional: dict[tuple[str, str], Callable[[], bytes]] = {
        (ONNXRUNTIME, "int8"): lambda: quantised(float_onnx, range_windows)
    }
    if importlib.util.find_spec("litert_torch"):
        optional[LITERT, "float"] = lambda: _tflite(program, example)
    else:
        log.warning('No TFLite graph: that needs the converter, pip install ".[convert]"')
    for variant, convert in optional.items():
        try:
            with quiet():
                graphs[variant] = convert()
        except Exception as error:  # as above
            log.warning("No %s graph: %s", "-".join(variant), _cause(error))
    return graphs
