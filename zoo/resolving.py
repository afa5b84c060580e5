"""From what the user typed as a model, or left out, to a checkpoint on disk."""

import re
from collections.abc import Collection
from pathlib import Path

from zoo import hub
from zoo.catalogue import Catalogue, Entry
from zoo.checkpoint import Checkpoint
from zoo.errors import OfflineError, RefusedError, UsageError, WeightsError
from zoo.family import Ability
from zoo.manifest import MANIFEST, read_json, stored_settings
from zoo.notes import note
from zoo.obtaining import is_on_disk, obtain

_DESCRIPTIONS = (MANIFEST, "config.json")
_REPO_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


def resolve(
    catalogue: Catalogue, model: str | None, weights: Path | None = None, needing: Collection[Ability] = ()
) -> Checkpoint:
    """A model that lacks one of the abilities is refused before it is downloaded."""
    if model is not None:
        entry = find_entry(catalogue, model)
        catalogue.require(entry, needing)
        return obtain(entry, weights)
    if weights is not None:
        raise UsageError("Say which model these weights are for, with --model.")
    defaults = [catalogue[name] for name in catalogue.default]
    if able := [entry for entry in defaults if entry.abilities.issuperset(needing)]:
        return _first_default(able)
    if not (able := catalogue.able_to(needing)):
        catalogue.require(defaults[0], needing)
    entry = next(filter(is_on_disk, able), able[0])
    note(f"Using {entry.name}, since no default model handles {' and '.join(sorted(needing))}.")
    return obtain(entry)


def find_entry(catalogue: Catalogue, model: str) -> Entry:
    """The entry for a catalogue name, a folder or a Hub repo id, tried in that order."""
    if model in catalogue.entries:
        return catalogue[model]
    folder = Path(model).expanduser()
    if hub.first_present(folder, _DESCRIPTIONS):
        return _recognise(catalogue, model, folder, {"path": folder})
    if folder.is_file():
        raise UsageError(f"{model} is a file. Give it as --weights, and the model's name as --model.")
    if _REPO_ID.fullmatch(model):
        known = [
            entry for entry in catalogue.entries.values() if str(entry.repo).casefold() == model.casefold()
        ]
        if len({entry.file for entry in known}) > 1:
            raise UsageError(f"{model} holds several models. Name one: {', '.join(e.name for e in known)}.")
        if known:
            return known[0]
        folder = hub.obtain(model, None, (_DESCRIPTIONS,))
        return _recognise(catalogue, model, folder, {"repo": model})
    if folder.name != model:
        raise WeightsError(f"{model} is not a model folder: it has no {' or '.join(_DESCRIPTIONS)}.")
    return catalogue[model]


def _recognise(catalogue: Catalogue, name: str, folder: Path, source: dict[str, object]) -> Entry:
    if settings := stored_settings(folder):
        family, kind = catalogue.families.get(settings["family"]), f"family {settings['family']!r}"
    else:
        model_type = read_json(folder / "config.json").get("model_type")
        family = next(
            (known for known in catalogue.families.values() if model_type in known.model_types), None
        )
        kind = f"type {model_type!r}"
    if family is None:
        problem = f"{name} is a model of {kind}, which no installed plugin runs."
        raise WeightsError(" ".join([problem, *catalogue.complaints]))
    return Entry.of(name, family, settings | source)


def _first_default(entries: list[Entry]) -> Checkpoint:
    """A later default stands in only if the Hub refuses the earlier, or offline if it alone is on disk."""
    failures: list[WeightsError] = []
    for entry in entries:
        if failures and isinstance(failures[-1], OfflineError) and not is_on_disk(entry):
            continue
        try:
            checkpoint = obtain(entry)
        except (RefusedError, OfflineError) as error:
            failures.append(error)
            continue
        if failures:
            note(f"Using {entry.name} instead of {entries[0].name}. {failures[0]}")
        return checkpoint
    raise failures[-1]
