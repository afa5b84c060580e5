"""One optimiser step, on any device and any number of processes."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.utils import send_to_device

from zoo.errors import UsageError
from zoo.runtimes.choice import Choice
from zoo.train.trainer import Trainer

Passes = Sequence[tuple[float, Any]]
"""Each is the share of this process's items that it holds, and their tensors."""

_ORDER, _ITEMS, _TORCH = range(3)


def accelerator_for(device: str) -> Accelerator:
    if device.startswith("cuda:"):
        torch.cuda.set_device(device)
    handlers = [DistributedDataParallelKwargs(broadcast_buffers=False)]
    # Accelerate fixes its own precision once for a whole process, so `Stepper` sets that itself.
    accelerator = Accelerator(cpu=device == "cpu", mixed_precision="no", kwargs_handlers=handlers)
    if not device.startswith(kept := accelerator.device.type):  # It fixes its device too, and says nothing.
        raise UsageError(f"Accelerate keeps this process on {kept}. Train on {device} in a new process.")
    return accelerator


def precision_for(choice: Choice) -> str:
    if choice.precision != "auto":
        return choice.precision
    if choice.device.startswith("cuda"):
        return "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
    return choice.runtime_for(staged=True).precision


class Stepper:
    """All chance follows from the seed and the step's number, so a checkpoint needs no generator's state."""

    def __init__(self, trainer: Trainer[Any], accelerator: Accelerator, precision: str) -> None:
        self.trainer, self.accelerator, self.precision = trainer, accelerator, precision
        self.recipe = trainer.recipe
        if self.recipe.batch_size % (processes := accelerator.num_processes):
            raise UsageError(
                f"{processes} processes cannot share batches of {self.recipe.batch_size}. "
                f"Give a --batch-size that is a multiple of {processes}."
            )
        self.steps_per_epoch = len(self._epoch(0))
        self.steps = self.recipe.length(self.steps_per_epoch)
        self._network = accelerator.prepare(trainer.network.train())
        self._optimizer = trainer.optimizer()
        self._rates = [group["lr"] for group in self._optimizer.param_groups]
        self._scaler = torch.amp.GradScaler(accelerator.device.type, enabled=precision == "float16")

    def state(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts().items()}

    def restore(self, state: Mapping[str, Any]) -> None:
        for name, part in self._parts().items():
            if state[name]:  # A scaler has no state outside float16.
                part.load_state_dict(state[name])

    def loaded(self, first: int) -> Iterator[Passes]:
        """This process's input for each step from `first` on. Threads prepare the next ones."""
        threads = 1 if self.accelerator.device.type == "cpu" else 4
        ahead: deque[Future[Passes]] = deque()
        with ThreadPoolExecutor(threads, "zoo-load") as pool:
            for step in range(first, self.steps):
                epoch, place = divmod(step, self.steps_per_epoch)
                if step == first or not place:
                    batches = self._epoch(epoch)
                ahead.append(pool.submit(self._load, batches[place], step))
                if len(ahead) > threads:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()

    def step(self, step: int, passes: Passes) -> dict[str, float]:
        """The losses over all processes. If they or the gradient are not finite, this raises instead."""
        accelerator, half = self.accelerator, self.precision != "float32"
        torch.manual_seed(int(self._random(_TORCH, step, accelerator.process_index).integers(2**63)))
        sums = []
        for number, (share, batch) in enumerate(passes, start=1):
            with accelerator.no_sync(self._network) if number < len(passes) else nullcontext():
                dtype = getattr(torch, self.precision) if half else None
                with torch.autocast(accelerator.device.type, dtype, enabled=half):
                    losses = self._network(send_to_device(batch, accelerator.device, non_blocking=True))
                values = torch.stack([loss.float() for loss in losses.values()]) * share
                accelerator.backward(self._scaler.scale(values.sum()))
            sums.append(values.detach())
        self._scaler.unscale_(self._optimizer)
        norm = torch.nn.utils.clip_grad_norm_(self._network.parameters(), self.recipe.clip or torch.inf)
        means = accelerator.reduce(torch.stack(sums).sum(dim=0), "mean").tolist()
        # In float16 an overflowing gradient is routine: the scaler skips the step and lowers its scale.
        if not (np.isfinite(means).all() and (self._scaler.is_enabled() or norm.isfinite())):
            raise FloatingPointError
        for group, rate in zip(self._optimizer.param_groups, self._rates, strict=True):
            group["lr"] = rate * self.recipe.rate(step, self.steps)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._optimizer.zero_grad()
        self.trainer.after_step()
        return dict(zip(losses, means, strict=True))

    def _parts(self) -> dict[str, Any]:
        return {"network": self.trainer.network, "optimizer": self._optimizer, "scaler": self._scaler}

    def _epoch(self, number: int) -> Sequence[Sequence[Any]]:
        return self.trainer.batches(self._random(_ORDER, number, 0))

    def _load(self, items: Sequence[Any], step: int) -> Passes:
        own = range(len(items))[self.accelerator.process_index :: self.accelerator.num_processes]
        size = self.recipe.pass_size or len(own)
        passes = []
        for places in (own[start : start + size] for start in range(0, len(own), size)):
            randoms = [self._random(_ITEMS, step, place) for place in places]
            passes.append((len(places) / len(own), self.trainer.load([items[n] for n in places], randoms)))
        return passes

    def _random(self, purpose: int, count: int, place: int) -> np.random.Generator:
        return np.random.default_rng([self.recipe.seed, purpose, count, place])
