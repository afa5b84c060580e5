"""The interface between a family's stages and whatever runs them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

if TYPE_CHECKING:
    from PIL.Image import Image
    from torch import Tensor, nn

    from zoo.checkpoint import Checkpoint

Module = TypeVar("Module", bound="nn.Module")
RunStage = Callable[..., tuple[Any, ...]]


@dataclass(frozen=True)
class Stage:
    module: "nn.Module"
    """From tensors to a tuple of tensors, with no branch on their values and no copy to the host."""
    examples: "Sequence[Sequence[Tensor]]"
    """Inputs to convert with. The first is traced and the last checks the result. An axis on which they
    differ may take any length; the others are fixed. The CPU runs one image at a time."""
    float32: bool = False
    """Never run in half precision."""
    int8: "Callable[[Image], np.ndarray] | None" = None
    """Lets an image stage run in int8: it turns a photo into the stage's input, to find the ranges on."""


BuildStages = Callable[[], Mapping[str, Stage]]


@dataclass(frozen=True)
class Runtime(ABC):
    device: str
    """As PyTorch names it."""
    precision: str

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    def batch_size(self) -> int:
        # One image already fills a CPU's cores.
        return 1 if self.device == "cpu" else 8

    @abstractmethod
    def load_stages(self, checkpoint: "Checkpoint", build: BuildStages) -> Mapping[str, RunStage]: ...

    def is_prepared(self, checkpoint: "Checkpoint") -> bool:
        """Whether loading the stages would find nothing left to convert."""
        return True

    def place(self, module: Module) -> Module:
        """Make a network ready for inference on this device."""
        return module.eval().requires_grad_(False).to(self.device)

    def computing(self, *, float32: bool = False) -> AbstractContextManager[Any]:
        """The context in which PyTorch code runs: no gradients, and this runtime's precision."""
        from zoo.runtimes.pytorch import inference

        return inference(self.device, "float32" if float32 else self.precision)

    def recover_from(self, error: Exception) -> bool:
        """If the error means that the device ran out of memory, free what can be freed and say so."""
        return False


def to_numpy(tensor: Any) -> np.ndarray:
    """A stage's output, from any runtime and device, as float32 on the host."""
    if hasattr(tensor, "detach"):
        tensor = tensor.detach().float().cpu()
        return tensor.numpy()
    return np.asarray(tensor, np.float32)
