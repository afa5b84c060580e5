"""`zoo.load`: from a model's name to a `Detector`."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path

from zoo import cache
from zoo.catalogue import Catalogue
from zoo.checkpoint import Checkpoint
from zoo.detector import Detector
from zoo.model import StagedModel
from zoo.notes import note
from zoo.precision import agrees_on_samples
from zoo.resolving import resolve
from zoo.runtimes.choice import Choice


def load(
    model: str | os.PathLike[str] | None = None,
    *,
    weights: str | os.PathLike[str] | None = None,
    device: str = "auto",
    precision: str = "auto",
    runtime: str = "auto",
) -> Detector:
    """Load a catalogue name, a Hub repo id or a model folder, downloading it the first time.

    `weights` gives a catalogue model its checkpoint from disk.
    """
    choice = Choice.of(device, runtime, precision)
    name = None if model is None else os.fspath(model)
    return load_checkpoint(resolve(Catalogue(), name, None if weights is None else Path(weights)), choice)


def load_checkpoint(checkpoint: Checkpoint, choice: Choice) -> Detector:
    model_class, entry = checkpoint.model_class, checkpoint.entry
    fastest = choice.runtime_for(staged=issubclass(model_class, StagedModel))
    half = fastest.precision

    def detector(precision: str) -> Detector:
        return Detector(model_class(checkpoint, replace(fastest, precision=precision)))

    def reference() -> Detector:
        note(f"Comparing {half} with float32 on the sample photos. This happens once.")
        return detector("float32")

    def check() -> bool:
        if not (agrees := agrees_on_samples(partial(detector, half), reference)):
            note(f"They differ, so {entry.name} runs in float32.")
        return agrees

    if choice.precision != "auto" or half == "float32" or half in entry.measured_precisions:
        return detector(half)
    verdict = checkpoint.cache_folder / f"{fastest.name}-{fastest.device.partition(':')[0]}-{half}.json"
    return detector(half if cache.remembered(verdict, check) else "float32")
