"""Finding a PyTorch device."""

from importlib.util import find_spec
from typing import Any

from sigvox.core.arrays import is_tensor
from sigvox.core.errors import SigvoxError, require


def find_device(name: Any, purpose: str | None = None) -> Any:
    """The `torch.device` of that name, if this machine has it."""
    torch = require("torch", extra="train", purpose=purpose or f"device '{name}'")
    try:
        device = torch.device(name)
    except RuntimeError:
        raise SigvoxError(f"there is no device '{name}': use cpu, cuda, cuda:N or mps") from None
    try:
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:  # each back end has its own way to be absent
        cause = str(error).strip().split(". ")[0].splitlines()[0][:100]
        raise SigvoxError(f"device '{name}' is not available here ({cause}): use cpu") from None
    return device


def takes_triton(values: Any) -> bool:
    """Whether these are single-precision numbers on a GPU that Triton serves, which is one from Ampere on."""
    if not (is_tensor(values) and values.is_cuda and values.real.element_size() == 4):
        return False
    import torch

    return find_spec("triton") is not None and torch.cuda.get_device_capability(values.device) >= (8, 0)
