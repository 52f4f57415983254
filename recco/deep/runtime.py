"""Where a fit runs: its device, its threads and its random stream."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from recco.compute.threads import thread_count
from recco.errors import ReccoError, warn


@dataclass(frozen=True)
class Runtime:
    """Makes float32 tensors and layers on one device, never drawing on torch's global stream."""

    device: torch.device
    generator: torch.Generator

    def tensor(self, values: NDArray[Any]) -> Tensor:
        """A copy of `values` on the device: float32 for floats, else int64."""
        dtype = np.float32 if values.dtype.kind == "f" else np.int64
        return torch.from_numpy(np.array(values, dtype, order="C")).to(self.device)

    def normal(self, *shape: int) -> Tensor:
        return self._empty(shape).normal_(generator=self.generator)

    def uniform(self, *shape: int) -> Tensor:
        return self._empty(shape).uniform_(generator=self.generator)

    def linear(self, n_inputs: int, n_outputs: int) -> nn.Linear:
        """A layer with Xavier weights and zero biases."""
        layer = nn.Linear(n_inputs, n_outputs, device="meta")
        weight = nn.init.xavier_uniform_(
            self._empty((n_outputs, n_inputs)), generator=self.generator
        )
        layer.weight = nn.Parameter(weight)
        layer.bias = nn.Parameter(weight.new_zeros(n_outputs))
        return layer

    def _empty(self, shape: tuple[int, ...]) -> Tensor:
        return torch.empty(shape, dtype=torch.float32, device=self.device)


@contextmanager
def running(device: str, rng: np.random.Generator) -> Iterator[Runtime]:
    """Train on `thread_count()` threads with gradients on, then restore the caller's settings.

    torch's errors for a lack of memory become the errors that the rest of recco raises.
    """
    chosen = choose_device(device)
    generator = torch.Generator(chosen).manual_seed(int(rng.integers(2**63)))
    try:
        with _torch_threads(thread_count()), torch.inference_mode(False), torch.enable_grad():
            yield Runtime(chosen, generator)
    except RuntimeError as error:
        if "DefaultCPUAllocator" in str(error):  # on the CPU, torch has no class for this
            raise MemoryError("torch could not allocate the memory for this fit.") from error
        if isinstance(error, torch.OutOfMemoryError):
            raise ReccoError(f"{chosen} is out of memory. Use device=cpu, or less data.") from error
        raise


def choose_device(name: str) -> torch.device:
    """The device called `name`; "auto" is CUDA where it can run a kernel, else the CPU."""
    cuda = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    present = ["auto", "cpu", *(["cuda", *cuda] if torch.cuda.is_available() else [])]
    if str(name) not in present:
        raise ReccoError(f"There is no device {name!r} here. Choose from {', '.join(present)}.")
    if str(name) == "cpu" or "cuda" not in present:
        return torch.device("cpu")
    device = torch.device("cuda" if name == "auto" else name)
    try:
        # `is_available()` is also true of a card that this build of torch has no kernels for.
        torch.ones(1, device=device).add(1).item()
    except RuntimeError as error:
        cause = f"torch cannot run on {device} ({str(error).splitlines()[0]})."
        if name != "auto":
            raise ReccoError(f"{cause} Use device=cpu.") from error
        warn(f"{cause} The CPU is used instead.")
        return torch.device("cpu")
    return device


def to_numpy(tensor: Tensor) -> NDArray[Any]:
    return tensor.detach().cpu().numpy()


@contextmanager
def _torch_threads(count: int) -> Iterator[None]:
    """Set torch's threads, and put back both its own setting and this thread's OpenMP limit.

    Under `use_threads`, torch reports that passing limit, and restoring it would make it the
    setting of the whole process. A new thread has no such limit, and reports the setting itself.
    """
    with ThreadPoolExecutor(1) as new_thread:
        setting = new_thread.submit(torch.get_num_threads).result()
    with threadpool_limits(limits=None):
        torch.set_num_threads(count)
        try:
            yield
        finally:
            torch.set_num_threads(setting)
