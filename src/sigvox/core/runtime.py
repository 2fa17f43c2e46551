"""Running ONNX networks on the CPU."""

from functools import lru_cache
from typing import Any


@lru_cache(maxsize=8)
def session(graph: bytes, threads: int) -> Any:
    """An ONNX Runtime session, which any number of threads may run at once."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # our kernels run between its calls
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False  # they would keep the largest image's memory
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
