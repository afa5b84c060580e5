"""`train`: from a model's name and a data set to a trained folder."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from zoo import cache
from zoo.catalogue import Catalogue
from zoo.checkpoint import import_part
from zoo.errors import UsageError
from zoo.family import Ability
from zoo.notes import logger, note
from zoo.obtaining import obtain
from zoo.resolving import find_entry
from zoo.runtimes.choice import Choice
from zoo.train.folder import RunFolder
from zoo.train.loop import Loop
from zoo.train.splitting import digest, read_parts, require_readable
from zoo.train.stepping import Stepper, accelerator_for, precision_for

Location = str | os.PathLike[str]

_PRECISIONS = ("auto", "float32", "bfloat16", "float16")


def train(
    model: Location,
    dataset: Location,
    out: Location,
    *,
    split: str | None = None,
    images: Location | None = None,
    val: Location | None = None,
    val_split: str | None = None,
    weights: Location | None = None,
    fine_tune: bool = False,
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
    precision: str = "auto",
    overwrite: bool = False,
    catalogue: Catalogue | None = None,
) -> dict[str, Any] | None:
    """As `zoo train`. Gives the content of `training.json`; of several processes, only the first does."""
    if precision not in _PRECISIONS:
        raise UsageError(f"Cannot train in {precision!r}. Use {', '.join(_PRECISIONS)}.")
    choice, catalogue, out = Choice.of(device, "torch", precision), catalogue or Catalogue(), Path(out)
    entry = find_entry(catalogue, os.fspath(model))
    catalogue.require(entry, [Ability.TRAINING])
    trainer_class = import_part(entry.family, entry.family.trainer)
    recipe = trainer_class.default_recipe(entry).changed(settings or {})
    accelerator = accelerator_for(choice.device)
    leads = accelerator.is_main_process

    with _silenced(not leads):
        training, validation = read_parts(Path(dataset), split, _path(images), _path(val), val_split)
        is_trained = weights or fine_tune or entry.path or entry.name not in catalogue.entries
        start = obtain(entry, _path(weights)) if is_trained else None
        if start and start.weights.absolute().parent.resolve() == out.resolve():
            raise UsageError(f"{out} holds the model to start from. Name another folder with --out.")
        run = {
            "model": entry.path.resolve().name if entry.path else entry.name,
            "options": {name: value for name, value in entry.options.items() if name != "classes"},
            "weights": start and cache.file_digest(start.weights),
            "training_data": digest(training),
            "validation_data": digest(validation),
            # A run that ran out of memory may go on with smaller passes.
            **{name: value for name, value in asdict(recipe).items() if name != "pass_size"},
        }
        folder = RunFolder(out, run)
        if not folder.check(overwrite):
            samples = list({one.path: one for one in (*training.samples, *validation.samples)}.values())
            require_readable(samples[accelerator.process_index :: accelerator.num_processes])

        torch.manual_seed(recipe.seed)
        stepper = Stepper(trainer_class(entry, recipe, training, start), accelerator, precision_for(choice))
        with folder.claimed(overwrite) if leads else nullcontext():
            accelerator.wait_for_everyone()
            processes = f", in {accelerator.num_processes} processes" if accelerator.num_processes > 1 else ""
            note(
                f"Training on {len(training)} images and validating on {len(validation)}: {stepper.steps} "
                f"steps of {recipe.batch_size}, on {choice.device}, {stepper.precision}{processes}."
            )
            record = Loop(stepper, validation, folder).run()
    accelerator.wait_for_everyone()
    return record if leads else None


def _path(location: Location | None) -> Path | None:
    return None if location is None else Path(location)


@contextmanager
def _silenced(quiet: bool) -> Iterator[None]:
    before, logger.disabled = logger.disabled, logger.disabled or quiet
    try:
        yield
    finally:
        logger.disabled = before
