"""Running a LiteRT model from any number of threads."""

import os
import threading
from collections import deque
from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter


class InterpreterPool:
    """An interpreter is not thread-safe, so each concurrent call takes its own. Idle ones are reused."""

    def __init__(self, model_content: bytes) -> None:
        self._model_content = model_content
        self._idle: deque[tuple[Interpreter, list[int], list[int]]] = deque()

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        """Run one example. Inputs and outputs have no batch axis."""
        try:
            entry = self._idle.pop()
        except IndexError:
            entry = _create_interpreter(self._model_content)
        interpreter, input_indices, output_indices = entry
        for index, value in zip(input_indices, inputs, strict=True):
            interpreter.set_tensor(index, value.astype(np.float32, copy=False)[None])
        interpreter.invoke()
        outputs = [interpreter.get_tensor(index)[0] for index in output_indices]
        self._idle.append(entry)
        return outputs


def serialize_model(model: schema.ModelT) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _create_interpreter(model_content: bytes) -> tuple[Interpreter, list[int], list[int]]:
    """Return an interpreter, with the indices of its input and output tensors."""
    interpreter = Interpreter(model_content=model_content, num_threads=1)
    interpreter.allocate_tensors()
    inputs, outputs = interpreter.get_input_details(), interpreter.get_output_details()
    return interpreter, [tensor["index"] for tensor in inputs], [tensor["index"] for tensor in outputs]


def _discard_delegate_log_line() -> None:
    """Trigger the INFO line that XNNPACK writes once per process, which no LiteRT setting disables."""
    operator, tensor = schema.OperatorT(inputs=[0], outputs=[1]), schema.TensorT(shape=[1])
    graph = schema.SubGraphT(tensors=[tensor, tensor], inputs=[0], outputs=[1], operators=[operator])
    relu = schema.OperatorCodeT(builtinCode=schema.BuiltinOperator.RELU)
    model = schema.ModelT(version=3, operatorCodes=[relu], subgraphs=[graph], buffers=[schema.BufferT()])
    with Path(os.devnull).open("w") as null:
        stderr_copy = os.dup(2)
        try:
            os.dup2(null.fileno(), 2)
            _create_interpreter(serialize_model(model))
        finally:
            os.dup2(stderr_copy, 2)
            os.close(stderr_copy)


if threading.active_count() == 1:  # otherwise the redirection could discard another thread's output
    _discard_delegate_log_line()
