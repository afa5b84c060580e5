"""`zoo.load`: from a model's name to a `Detector`."""

import os
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Lock
from typing import TypeVar

from zoo import cache
from zoo.box_masks import Provider
from zoo.catalogue import Catalogue, Entry
from zoo.checkpoint import Checkpoint
from zoo.detector import Detector
from zoo.errors import OfflineError
from zoo.family import Ability
from zoo.model import StagedModel
from zoo.notes import note
from zoo.obtaining import obtain
from zoo.precision import agrees_on_samples
from zoo.resolving import find_entry, resolve
from zoo.runtimes.choice import Choice
from zoo.runtimes.preparing import prepare_apart

_Value = TypeVar("_Value")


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
    name, path = None if model is None else os.fspath(model), None if weights is None else Path(weights)
    return load_for(name, path, Choice.of(device, runtime, precision))


def load_for(
    model: str | None,
    weights: Path | None,
    choice: Choice,
    needing: Collection[Ability] = (),
    check: Callable[[Entry], None] | None = None,
) -> Detector:
    """A model that lacks one of the abilities, or that `check` refuses, is not downloaded."""
    catalogue = Catalogue()
    if check and (model is not None or not needing):
        check(find_entry(catalogue, catalogue.default[0] if model is None else model))
    checkpoint = resolve(catalogue, model, weights, needing)
    return load_checkpoint(checkpoint, choice, _provider(choice, catalogue))


def provider_entry(catalogue: Catalogue) -> Entry:
    entry = find_entry(catalogue, catalogue.mask_provider)
    catalogue.require(entry, [Ability.BOX_MASKS])
    return entry


def load_checkpoint(checkpoint: Checkpoint, choice: Choice, provider: Provider | None = None) -> Detector:
    provider = provider or _provider(choice)
    model_class, entry = checkpoint.model_class, checkpoint.entry
    fastest = choice.runtime_for(
        staged=issubclass(model_class, StagedModel), measured=entry.measured_precisions
    )
    half = fastest.precision
    prepare_apart(checkpoint, fastest)

    def detector(precision: str) -> Detector:
        return Detector(model_class(checkpoint, replace(fastest, precision=precision)), provider)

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


def _provider(choice: Choice, catalogue: Catalogue | None = None) -> Provider:
    entry = _once(lambda: provider_entry(catalogue or Catalogue()))

    def detector() -> Detector:
        try:
            # Few models have an int8 form, so a request for it is about the detector alone.
            own = replace(choice, precision="auto") if choice.precision == "int8" else choice
            return load_checkpoint(obtain(entry()), own)
        except OfflineError as error:
            name = entry().name
            raise OfflineError(f"Masks come from {name}, which `zoo pull {name}` fetches. {error}") from error

    return Provider(entry, _once(detector))


def _once(make: Callable[[], _Value]) -> Callable[[], _Value]:
    """Threads that ask meanwhile wait for the first. A failure is not remembered."""
    lock, made = Lock(), list[_Value]()

    def get() -> _Value:
        with lock:
            if not made:
                made.append(make())
            return made[0]

    return get
