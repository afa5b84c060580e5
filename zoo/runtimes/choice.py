"""From the user's `device`, `runtime` and `precision` to a runtime."""

import ctypes
import re
import sys
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from zoo.config import LOW_PRECISIONS
from zoo.errors import UsageError, ZooError, suggestion
from zoo.runtimes.base import Runtime

RUNTIMES = ("auto", "torch", "openvino")
PRECISIONS = ("auto", "float32", *LOW_PRECISIONS)


@dataclass(frozen=True)
class Choice:
    device: str
    runtime: str
    precision: str

    @classmethod
    def of(cls, device: str, runtime: str, precision: str) -> "Choice":
        """Check the request and settle the device, before anything is downloaded."""
        device = str(device)  # It may be a torch.device.
        if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", device):
            raise UsageError(f"Unknown device {device!r}. Use auto, cpu, cuda, cuda:N or mps.")
        for kind, value, known in (("runtime", runtime, RUNTIMES), ("precision", precision, PRECISIONS)):
            if value not in known:
                raise UsageError(
                    f"Unknown {kind} {value!r}.{suggestion(value, known)} Use {', '.join(known)}."
                )
        if runtime == "openvino":
            if device not in ("auto", "cpu"):
                raise UsageError(f"The openvino runtime runs on the CPU, not on {device}.")
            if not find_spec("openvino"):
                raise ZooError("The openvino runtime is not installed on this machine. Use --runtime torch.")
            device = "cpu"
        if device == "auto":
            device = "cuda" if cuda_devices() else "cpu"
        else:
            _require(device)
        return cls(device, runtime, precision)

    def runtime_for(self, *, staged: bool, measured: Collection[str] = ()) -> Runtime:
        """With precision `auto`, this is the fastest one here, which has yet to prove itself.

        int8 is chosen only if it is among the precisions that were `measured`.
        """
        if self.runtime == "openvino" and not staged:
            raise UsageError("This model has no stages to convert, so it runs only with --runtime torch.")
        if staged and self.device == "cpu" and self.runtime != "torch" and find_spec("openvino"):
            from zoo.runtimes.converted import OpenVinoRuntime, has_bfloat16, has_int8, prefers_int8

            if self.precision == "int8" and not has_int8():
                raise ZooError("int8 needs an x86 CPU, and this is not one. Leave out --precision.")
            if self.precision == "auto" and "int8" in measured and prefers_int8():
                return OpenVinoRuntime("cpu", "int8")
            return OpenVinoRuntime("cpu", self._precision("bfloat16" if has_bfloat16() else "float32"))
        if self.precision == "int8":
            raise UsageError("int8 runs only on the openvino runtime, on the CPU.")
        import torch

        from zoo.runtimes.pytorch import TorchRuntime

        fastest = "float16" if self.device.startswith("cuda") else "float32"
        if self.device == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16"):
            fastest = "bfloat16"
        # Autocast could round the boxes of a network that was not written in stages with that in mind.
        return TorchRuntime(self.device, self._precision(fastest if staged else "float32"))

    def _precision(self, fastest: str) -> str:
        return fastest if self.precision == "auto" else self.precision


def cuda_devices() -> int:
    """How many GPUs PyTorch can use. Importing it takes seconds, so it is asked only if there is a driver."""
    if "torch" not in sys.modules and not _has_gpu_driver():
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def _has_gpu_driver() -> bool:
    with suppress(OSError):
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        return True
    return Path("/dev/kfd").exists()  # ROCm, which PyTorch also calls cuda.


def _require(device: str) -> None:
    if device.startswith("cuda"):
        if not (count := cuda_devices()):
            raise ZooError(
                f"Cannot use {device}: PyTorch finds no CUDA GPU on this machine. Try --device cpu."
            )
        if int(device.partition(":")[2] or 0) >= count:
            raise ZooError(f"Cannot use {device}: this machine's last GPU is cuda:{count - 1}.")
    elif device == "mps":
        import torch

        if not torch.backends.mps.is_available():
            raise ZooError("Cannot use mps: PyTorch finds no Apple GPU on this machine. Try --device cpu.")
