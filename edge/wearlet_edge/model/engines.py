"""onnxruntime and LiteRT behind one interface: arrays to fill, a call, and arrays to read."""

import contextlib
import ctypes
import functools
import importlib.util
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from wearlet_edge.errors import BundleError
from wearlet_edge.model.bundle import LITERT, ONNXRUNTIME

_MODULES = {LITERT: "ai_edge_litert", ONNXRUNTIME: "onnxruntime"}
_ONNX_TYPES = {"tensor(float)": np.float32, "tensor(uint8)": np.uint8}


@dataclass(frozen=True)
class GraphSession:
    """A graph bound to fixed buffers, so that a call copies and allocates nothing.

    Input 0 is the samples and output 0 the frames; the others are state. All are [time, channel].
    The arrays are valid only while the session lives.
    """

    inputs: list[np.ndarray]
    outputs: list[np.ndarray]
    invoke: Callable[[], object]


@functools.cache
def is_installed(engine: str) -> bool:
    """Tell whether an engine is installed, without importing it."""
    return importlib.util.find_spec(_MODULES[engine]) is not None


def open_session(engine: str, graph: bytes, samples: int) -> GraphSession:
    """Load a graph for calls of `samples` input steps, on one thread. Raises BundleError."""
    try:
        if engine == LITERT:
            return _open_litert(graph, samples)
        return _open_onnxruntime(graph, samples)
    except Exception as error:  # onnxruntime's errors share no other base
        raise BundleError(f"{engine} cannot run this model's encoder: {error}") from error


class SessionPool:
    """Sessions of one graph, kept for the next use, since opening one takes milliseconds."""

    def __init__(self, engine: str, graph: bytes) -> None:
        self._engine, self._graph = engine, graph
        self._idle: defaultdict[int, list[GraphSession]] = defaultdict(list)

    @contextlib.contextmanager
    def borrowed(self, samples: int) -> Iterator[GraphSession]:
        """Lend a session for calls of `samples` input steps, which no other thread has meanwhile."""
        try:
            session = self._idle[samples].pop()
        except IndexError:
            session = open_session(self._engine, self._graph, samples)
        yield session
        self._idle[samples].append(session)


def litert_interpreter(graph: bytes, samples: int | None = None) -> Any:
    """Load a graph on one thread. With `samples`, an encoder's input is first given that length."""
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_content=graph, num_threads=1)
    first = interpreter.get_input_details()[0]
    if samples and first["shape"][2] != samples:
        interpreter.resize_tensor_input(first["index"], [1, 1, samples, first["shape"][3]])
    _without_banner(interpreter.allocate_tensors)
    return interpreter


def _open_litert(graph: bytes, samples: int) -> GraphSession:
    interpreter = litert_interpreter(graph, samples)
    for detail in interpreter.get_input_details():
        interpreter.tensor(detail["index"])().fill(0)
    interpreter.invoke()  # output shapes and addresses are final only after a call

    def view(detail: dict[str, Any]) -> np.ndarray:
        # LiteRT refuses to run while its own views exist, for fear of a later reallocation.
        # Nothing reallocates this interpreter, so view the same memory by its address.
        tensor = interpreter.tensor(detail["index"])()
        memory = (ctypes.c_byte * tensor.nbytes).from_address(tensor.ctypes.data)
        memory.owner = interpreter
        return np.frombuffer(memory, tensor.dtype).reshape(-1, tensor.shape[-1])

    return GraphSession(
        [view(detail) for detail in interpreter.get_input_details()],
        [view(detail) for detail in interpreter.get_output_details()],
        interpreter.invoke,
    )


_banner_passed = False


def _without_banner(allocate: Callable[[], None]) -> None:
    """LiteRT announces XNNPACK once per process on file descriptor 2, and has no switch for it."""
    global _banner_passed
    if _banner_passed or sys.__stderr__ is None:
        return allocate()
    _banner_passed = True
    saved, null = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    try:
        os.dup2(null, 2)
        return allocate()
    finally:
        os.dup2(saved, 2)
        os.close(saved)
        os.close(null)


def onnxruntime_session(graph: bytes, samples: int | None = None) -> Any:
    """Load a graph on one thread. With `samples`, an encoder's input is given that length."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    if samples:
        options.add_free_dimension_override_by_name("samples", samples)
    # Without this, int8 products overflow on x86 processors that lack VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def _open_onnxruntime(graph: bytes, samples: int) -> GraphSession:
    import onnxruntime

    session = onnxruntime_session(graph, samples)
    feeds = {
        spec.name: np.zeros(spec.shape, _ONNX_TYPES[spec.type]) for spec in session.get_inputs()
    }
    outputs = [np.array(output) for output in session.run(None, feeds)]
    binding = session.io_binding()
    wrap = onnxruntime.OrtValue.ortvalue_from_numpy
    for name, array in feeds.items():
        binding.bind_ortvalue_input(name, wrap(array))
    for spec, array in zip(session.get_outputs(), outputs, strict=True):
        binding.bind_ortvalue_output(spec.name, wrap(array))
    return GraphSession(
        [array.reshape(-1, array.shape[-1]) for array in feeds.values()],
        [array.reshape(-1, array.shape[-1]) for array in outputs],
        functools.partial(session.run_with_iobinding, binding),
    )
