"""PyTorch: the reference, the GPU path, and the runtime of whatever does not convert."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from zoo.checkpoint import Checkpoint
from zoo.runtimes.base import BuildStages, RunStage, Runtime, Stage


class TorchRuntime(Runtime):
    name = "torch"

    def load_stages(self, checkpoint: Checkpoint, build: BuildStages) -> Mapping[str, RunStage]:
        return {name: self.load_stage(stage) for name, stage in build().items()}

    def load_stage(self, stage: Stage) -> RunStage:
        module, float32 = self.place(stage.module), stage.float32

        def run(*inputs: Any) -> tuple[Any, ...]:
            with self.computing(float32=float32):
                tensors = [self._on_device(value) for value in inputs]
                if float32:  # An earlier stage may have left half precision.
                    tensors = [tensor.float() if tensor.is_floating_point() else tensor for tensor in tensors]
                return tuple(module(*tensors))

        return run

    def recover_from(self, error: Exception) -> bool:
        if not isinstance(error, torch.OutOfMemoryError):
            return False
        torch.cuda.empty_cache()
        return True

    def _on_device(self, value: Any) -> torch.Tensor:
        if isinstance(value, np.ndarray):
            value = torch.from_numpy(np.require(value, requirements=["C", "W"]))
        return value.to(self.device)


@contextmanager
def inference(device: str, precision: str) -> Iterator[None]:
    half = precision != "float32"
    dtype = getattr(torch, precision) if half else None
    with torch.no_grad(), torch.autocast(torch.device(device).type, dtype, enabled=half):
        yield
