"""The training loop. It knows no family."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from zoo.data import Dataset
from zoo.notes import note
from zoo.runtimes.pytorch import TorchRuntime
from zoo.train.describing import draft_description, headline
from zoo.train.folder import RunFolder
from zoo.train.stepping import Stepper
from zoo.train.trainer import TrainingError
from zoo.train.validation import draft_model, validate

_PROGRESS_SECONDS = 15
_CHECKPOINT_SECONDS = 60
_CURVE_POINTS = 100


class Loop:
    def __init__(self, stepper: Stepper, validation: Dataset, folder: RunFolder) -> None:
        self.stepper, self.validation, self.folder = stepper, validation, folder
        self.leads = stepper.accelerator.is_main_process
        self.losses: list[Mapping[str, float]] = []
        """Of each step so far."""
        self.validations: list[Mapping[str, float]] = []
        self.record: dict[str, Any] = {}

    def run(self) -> dict[str, Any]:
        """Go on from the folder's checkpoint, if it has one. Gives the run's record."""
        self._resume()
        try:
            self._train()
        except FloatingPointError:
            raise TrainingError(
                f"The loss is no longer finite in step {len(self.losses) + 1}. "
                f"Try a lower --learning-rate, or --precision float32.{self.folder.kept()}"
            ) from None
        except torch.OutOfMemoryError:
            raise TrainingError(
                f"{self.stepper.accelerator.device} ran out of memory. "
                f"Take fewer images at once, as with --set pass_size=1.{self.folder.kept()}"
            ) from None
        return self.record

    def _resume(self) -> None:
        if state := self.folder.load_checkpoint():
            self.stepper.restore(state)
            self.losses, self.validations = state["losses"], state["validations"]
            note(f"Going on from step {len(self.losses)} of {self.stepper.steps}.")

    def _train(self) -> None:
        stepper, first = self.stepper, len(self.losses)
        count = min(stepper.recipe.validations, stepper.steps)
        validated = {-(-stepper.steps * number // count) for number in range(1, count + 1)}
        started = shown_at = saved_at = time.monotonic()
        shown = first
        for step, passes in enumerate(stepper.loaded(first), start=first):
            self.losses.append(stepper.step(step, passes))
            done, now = step + 1, time.monotonic()
            if now - shown_at > _PROGRESS_SECONDS:
                self._show(shown, (now - started) / (done - first))
                shown, shown_at = done, now
            if done in validated:
                self._validate()
            if done < stepper.steps and (done in validated or now - saved_at > _CHECKPOINT_SECONDS):
                self._save()
                saved_at = time.monotonic()
            if done in validated:
                self._publish()

    def _show(self, since: int, seconds_per_step: float) -> None:
        done, steps, per_epoch = len(self.losses), self.stepper.steps, self.stepper.steps_per_epoch
        losses = ", ".join(f"{name} {value:.3f}" for name, value in self._mean(since, done).items())
        hours, seconds = divmod(round(seconds_per_step * (steps - done)), 3600)
        left = f"{hours} h {seconds // 60} min" if hours else f"{seconds // 60} min {seconds % 60} s"
        note(f"Step {done}/{steps}, epoch {-(-done // per_epoch)}. Losses: {losses}. {left} left.")

    def _validate(self) -> None:
        trainer, accelerator, done = self.stepper.trainer, self.stepper.accelerator, len(self.losses)
        with self.folder.writing():
            checkpoint = draft_model(trainer, self.folder.drafts, write=self.leads)
        accelerator.wait_for_everyone()
        runtime = TorchRuntime(str(accelerator.device).replace("cpu:0", "cpu"), self.stepper.precision)
        result = validate(checkpoint, runtime, self.validation, trainer.dataset, accelerator)
        self.validations.append({"step": done, **result["figures"]})
        note(f"Validation after step {done}: {headline(result['figures'])}.")
        stride = -(-done // _CURVE_POINTS)
        self.record = {
            "finished": done == self.stepper.steps,
            "step": done,
            "steps": self.stepper.steps,
            "images": {"training": len(trainer.dataset), "validation": len(self.validation)},
            "held_out": self.validation is not trainer.dataset,
            "labelled_by": {"training": _labeller(trainer.dataset), "validation": _labeller(self.validation)},
            **result,
            "losses": [
                {"step": min(start + stride, done), **self._mean(start, start + stride)}
                for start in range(0, done, stride)
            ],
            "validations": self.validations,
        }

    def _publish(self) -> None:
        if self.leads:
            with self.folder.writing():
                self.record = self.folder.draft_record(self.record)
                draft_description(self.stepper.trainer, self.record, self.folder)
                self.folder.commit()

    def _save(self) -> None:
        if self.leads:
            if not all(tensor.isfinite().all() for tensor in self.stepper.trainer.network.parameters()):
                raise FloatingPointError
            history = {"losses": self.losses, "validations": self.validations}
            self.folder.save_checkpoint(self.stepper.state() | history)

    def _mean(self, start: int, end: int) -> dict[str, float]:
        steps = self.losses[start:end]
        return {name: float(np.mean([losses[name] for losses in steps])) for name in steps[0]}


def _labeller(dataset: Dataset) -> str | None:
    """A trained folder may be published, so of a model's folder only the name is told."""
    name = dataset.labelled_by
    return Path(name).name if name and Path(name).is_absolute() else name
