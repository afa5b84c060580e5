"""Checks on the other runtime, and on a GPU that is not there."""

import copy
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch._subclasses.fake_tensor import (
    DataDependentOutputException,
    DynamicOutputShapeException,
    FakeTensorMode,
)

from zoo.checkpoint import Checkpoint
from zoo.engine import Engine
from zoo.errors import brief
from zoo.family import Ability
from zoo.runtimes.base import BuildStages, Module, RunStage, Stage
from zoo.runtimes.pytorch import TorchRuntime
from zoo.sources import Source
from zoo.testing.subject import (
    PHRASES,
    SHAPES,
    ConformanceError,
    NotApplicable,
    Subject,
    photo,
    require,
    same,
    same_masks,
)

_SYNCS = (DataDependentOutputException, DynamicOutputShapeException)
_WRONG_DEVICE = "Make tensors with device=, keep constants as buffers, and move inputs to runtime.device."


def runtimes(subject: Subject) -> None:
    if not subject.staged:
        raise NotApplicable("it has no stages")
    if not find_spec("openvino"):
        raise NotApplicable("OpenVINO is not installed")
    from zoo.runtimes.converted import OpenVinoRuntime

    converted = subject.load(OpenVinoRuntime("cpu", "float32"))
    if subject.can(Ability.BOX_MASKS):
        image = photo(SHAPES[1])
        require(
            same_masks(subject.mask(image), subject.mask(image, converted)),
            "OpenVINO and PyTorch give different masks for the same boxes.",
        )
    for count, size in enumerate(SHAPES if subject.finds else (), start=1):
        case = f"a {size[0]} x {size[1]} image with {count} phrases"
        advice = (
            "Give the stage examples that differ on every axis that can vary, and do not branch on sizes."
        )
        try:
            found = subject.run(photo(size), PHRASES[:count], converted)
        except RuntimeError as error:
            raise ConformanceError(f"A converted stage refused {case}. {advice}") from error
        expected = subject.run(photo(size), PHRASES[:count])
        require(same(expected, found), f"OpenVINO and PyTorch differ on {case}. {advice}")


def fake_cuda(subject: Subject) -> None:
    """Tensors with a device, shape and type but no values: they show what a GPU would refuse or wait for."""
    if not torch.backends.cuda.is_built():
        raise NotApplicable("this PyTorch was built without CUDA")
    if not subject.staged:
        if not subject.finds:
            raise NotApplicable("it has neither stages nor detect()")
        _detect_on_fake_cuda(subject)
        return
    engine = Engine(subject.load(_ShadowedRuntime("cpu", "float32")))
    engine.batch_size = 2
    if subject.can(Ability.BOX_MASKS):
        subject.mask(photo(SHAPES[0]), engine.model)
    if subject.finds:
        engine.run([engine.load(Source.of(photo(SHAPES[0])), raw=True)] * 2, [subject.phrases()])


def _detect_on_fake_cuda(subject: Subject) -> None:
    runtime = _FakeRuntime("cuda", "float32")
    try:
        model = subject.load(runtime)
    except (RuntimeError, AssertionError) as error:
        raise ConformanceError(
            f"Move the network with runtime.place(), not .to() ({brief(error)})."
        ) from error
    pixels, phrases = np.stack([model.prepare(photo(SHAPES[0]))]), subject.phrases()
    try:
        with _pretending():
            model.match(model.encode_images(pixels), model.encode_text(phrases), [SHAPES[0]])
    except (RuntimeError, TypeError) as error:
        if isinstance(error, _SYNCS) or "tensor subclasses" in str(error):
            raise NotApplicable("detect() reads values on the host, which fake tensors lack") from error
        raise ConformanceError(f"detect() would fail on a GPU ({brief(error)}). {_WRONG_DEVICE}") from error


_MODE = FakeTensorMode(allow_non_fake_inputs=True)


@contextmanager
def _pretending() -> Iterator[None]:
    # Autocast turns itself off where it finds no GPU.
    available = patch("torch.cuda.amp.common.amp_definitely_not_available", return_value=False)
    with available, warnings.catch_warnings(action="ignore"), _MODE:
        yield


class _FakeRuntime(TorchRuntime):
    def place(self, module: Module) -> Module:
        twins = {}
        with _pretending():
            for tensor in (*module.parameters(), *module.buffers()):
                fake = torch.empty(tensor.shape, dtype=tensor.dtype, device=self.device)
                is_parameter = isinstance(tensor, torch.nn.Parameter)
                twins[id(tensor)] = torch.nn.Parameter(fake, requires_grad=False) if is_parameter else fake
        return copy.deepcopy(module, twins).eval()


class _OffHost(torch.Tensor):
    """A stage's output that, like a GPU's, NumPy cannot read until it is brought over."""

    def numpy(self, *, force: bool = False) -> np.ndarray:
        raise ConformanceError(
            "NumPy cannot read a stage's output on a GPU. Pass it through to_numpy() first."
        )

    def cpu(self, *_: Any, **__: Any) -> torch.Tensor:
        return self.as_subclass(torch.Tensor)

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        return self.numpy()


class _ShadowedRuntime(TorchRuntime):
    """Runs each stage on the CPU for its values, and on fake CUDA in both precisions for its faults."""

    def load_stages(self, checkpoint: Checkpoint, build: BuildStages) -> Mapping[str, RunStage]:
        return {name: self._shadowed(name, stage) for name, stage in build().items()}

    def _shadowed(self, name: str, stage: Stage) -> RunStage:
        real = self.load_stage(stage)
        fakes = [_FakeRuntime("cuda", kind).load_stage(stage) for kind in ("float32", "float16")]

        def run(*inputs: Any) -> tuple[Any, ...]:
            inputs = tuple(value.cpu() if isinstance(value, _OffHost) else value for value in inputs)
            outputs = real(*inputs)
            try:
                with _pretending():
                    for fake in fakes:
                        fake(*inputs)
            except _SYNCS as error:
                raise ConformanceError(
                    f"Stage {name!r} would make a GPU wait for the host ({brief(error)}). "
                    "Avoid .item(), .tolist(), boolean indexing and branches on values."
                ) from error
            except (RuntimeError, TypeError) as error:
                problem = f"Stage {name!r} would fail on a GPU ({brief(error)})."
                raise ConformanceError(f"{problem} {_WRONG_DEVICE}") from error
            return tuple(output.as_subclass(_OffHost) for output in outputs)

        return run
