"""From what the user typed as a model, or left out, to a checkpoint on disk."""

import re
from pathlib import Path

from zoo import hub
from zoo.catalogue import Catalogue, Entry
from zoo.checkpoint import Checkpoint, is_on_disk, obtain, read_model_config
from zoo.errors import OfflineError, RefusedError, UsageError, WeightsError
from zoo.family import CONFIG
from zoo.notes import note

_REPO_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


def resolve(catalogue: Catalogue, model: str | None, weights: Path | None = None) -> Checkpoint:
    if model is not None:
        return obtain(find_entry(catalogue, model), weights)
    if weights is not None:
        raise UsageError("Say which model these weights are for, with --model.")
    return _first_default(catalogue)


def find_entry(catalogue: Catalogue, model: str) -> Entry:
    """The entry for a catalogue name, a folder or a Hub repo id, tried in that order."""
    if model in catalogue.entries:
        return catalogue[model]
    folder = Path(model).expanduser()
    if (folder / "config.json").is_file():
        return _recognise(catalogue, model, folder, {"path": folder})
    if folder.is_file():
        raise UsageError(f"{model} is a file. Give it as --weights, and the model's name as --model.")
    if _REPO_ID.fullmatch(model):
        for entry in catalogue.entries.values():
            if entry.repo and entry.repo.casefold() == model.casefold():
                return entry
        folder = hub.on_disk(model, None, CONFIG) or hub.download(model, None, CONFIG)
        return _recognise(catalogue, model, folder, {"repo": model})
    if folder.name != model:
        raise WeightsError(f"{model} is not a model folder: {folder / 'config.json'} does not exist.")
    return catalogue[model]


def _recognise(catalogue: Catalogue, name: str, folder: Path, source: dict[str, object]) -> Entry:
    kind = read_model_config(folder).get("model_type")
    for family in catalogue.families.values():
        if kind in family.model_types:
            return Entry.of(name, family, source)
    problem = f"{name} is a model of type {kind!r}, which no installed plugin runs."
    raise WeightsError(" ".join([problem, *catalogue.complaints]))


def _first_default(catalogue: Catalogue) -> Checkpoint:
    """A later default stands in only if the Hub refuses the earlier, or offline if it alone is on disk."""
    entries = [catalogue[name] for name in catalogue.default]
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
