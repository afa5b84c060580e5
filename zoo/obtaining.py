"""Bringing an entry's files onto the disk, from the Hub, its authors' site or the user."""

from dataclasses import replace
from pathlib import Path

from zoo import downloads, hub
from zoo.authors_files import converted_name, fetch_converted
from zoo.catalogue import Entry
from zoo.checkpoint import Checkpoint
from zoo.errors import UsageError, WeightsError
from zoo.family import Needs
from zoo.manifest import MANIFEST

WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
_TOKENIZER = "tokenizer.json"


def has_weights(entry: Entry) -> bool:
    """If not, it is only a recipe for `zoo train`."""
    return bool(entry.path or entry.repo or entry.url)


def is_on_disk(entry: Entry) -> bool:
    """Whether the model would load with no network."""
    if not has_weights(entry):
        return False
    if entry.path:
        return entry.path.is_dir()
    if entry.repo:
        folder = hub.on_disk(entry.repo, entry.revision, _needs(entry))
    else:
        folder = downloads.folder_for(str(entry.url))
    if folder is None or not hub.first_present(folder, _weight_files(entry)):
        return False
    for name, url in entry.extra_files.items():
        if not (folder / name).is_file() and not (url and (downloads.folder_for(url) / name).is_file()):
            return False
    return _has_tokenizer(entry, folder) or bool(hub.on_disk(str(entry.tokenizer), None, ((_TOKENIZER,),)))


def download_folder(entry: Entry) -> Path | None:
    """Where the entry's download is, or would be."""
    return hub.storage(entry.repo) if entry.repo else downloads.folder_for(entry.url) if entry.url else None


def obtain(entry: Entry, weights: Path | None = None, *, force: bool = False) -> Checkpoint:
    """Find the entry's files, downloading those that are missing. `weights` replaces its own."""
    checkpoint = _own(entry, force) if weights is None else _given(entry, weights)
    folder, family = checkpoint.folder, entry.family
    for names in family.needs:
        _required(folder, names)
    if family.model_types and (kind := checkpoint.config.get("model_type")) not in family.model_types:
        raise WeightsError(f"{folder} holds a model of type {kind!r}, which is not of family {family.name}.")
    if not entry.tokenizer:
        return checkpoint
    file = folder / _TOKENIZER if _has_tokenizer(entry, folder) else obtain_tokenizer(entry, force)
    return replace(checkpoint, tokenizer_file=file)


def obtain_tokenizer(entry: Entry, force: bool = False) -> Path:
    return hub.obtain(str(entry.tokenizer), None, ((_TOKENIZER,),), force) / _TOKENIZER


def _own(entry: Entry, force: bool) -> Checkpoint:
    if not has_weights(entry):
        raise UsageError(
            f"{entry.name} is a recipe, and has no weights. "
            f"Train it with `zoo train {entry.name} DATASET --out DIR`, and then give DIR as the model."
        )
    if entry.path:
        return Checkpoint(entry, entry.path, _required(entry.path, _weight_files(entry)))
    if entry.repo:
        folder = hub.obtain(entry.repo, entry.revision, _needs(entry), force)
    else:
        folder = fetch_converted(entry, force)
    checkpoint = Checkpoint(entry, folder, _required(folder, _weight_files(entry)), downloaded=True)
    for name in entry.extra_files:
        checkpoint.file(name, force=force)
    return checkpoint


def _given(entry: Entry, weights: Path) -> Checkpoint:
    if not weights.exists():
        raise WeightsError(f"Cannot read the weights {weights}: no such file or folder.")
    entry = replace(entry, measured_precisions=(), verified="untested", accuracy=None)
    file = _required(weights, (*_weight_files(entry), *WEIGHT_FILES)) if weights.is_dir() else weights
    folder, needs = file.parent, entry.family.needs
    if not all(hub.first_present(folder, names) for names in needs):
        if entry.path:
            folder = entry.path
        elif entry.repo:
            folder = hub.obtain(entry.repo, entry.revision, needs)
    return Checkpoint(entry, folder, file)


def _weight_files(entry: Entry) -> tuple[str, ...]:
    if entry.url:
        return (converted_name(entry.file), *filter(None, [entry.file]))
    return (entry.file,) if entry.file else WEIGHT_FILES


def _needs(entry: Entry) -> Needs:
    return (*entry.family.needs, _weight_files(entry))


def _has_tokenizer(entry: Entry, folder: Path) -> bool:
    # Beside a bare checkpoint, a file of that name could be any other model's.
    return not entry.tokenizer or ((folder / MANIFEST).is_file() and (folder / _TOKENIZER).is_file())


def _required(folder: Path, names: tuple[str, ...]) -> Path:
    if not folder.is_dir():
        raise WeightsError(f"Cannot read the model folder {folder}: no such folder.")
    if path := hub.first_present(folder, names):
        return path
    raise WeightsError(f"The model folder {folder} has no {' or '.join(dict.fromkeys(names))}.")
