"""A catalogue entry's files on disk."""

import hashlib
import inspect
import json
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from zoo import cache, hub
from zoo.catalogue import Entry
from zoo.errors import PluginError, WeightsError, brief
from zoo.family import Needs

WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
_LIBRARIES = ("ovd-zoo", "openvino", "timm", "tokenizers", "torch", "torchvision", "transformers")


@dataclass(frozen=True)
class Checkpoint:
    entry: Entry
    folder: Path
    """Holds the settings and vocabularies."""
    weights: Path

    @cached_property
    def config(self) -> dict[str, Any]:
        return read_model_config(self.folder)

    @cached_property
    def model_class(self) -> Any:
        family = self.entry.family
        try:
            return resolve_name(family.model)
        except Exception as error:
            problem = f"{type(error).__name__}: {brief(error)}"
            raise PluginError(f"Family {family.name!r} cannot import {family.model} ({problem}).") from error

    @cached_property
    def cache_folder(self) -> Path:
        """For anything made from this checkpoint. Other weights, libraries or code get another folder."""
        key = hashlib.sha256(repr((self.entry.family.model, self.entry.options)).encode())
        settings = [path for path in sorted(self.folder.iterdir()) if path.name in _SETTINGS_FILES]
        try:
            for path in (self.weights, *settings, *self._sources()):
                key.update(cache.file_digest(path).encode())
        except OSError as error:
            raise WeightsError(f"Cannot read {error.filename}: {brief(error)}.") from error
        for library in _LIBRARIES:
            with suppress(PackageNotFoundError):
                key.update(f"{library} {version(library)}".encode())
        return cache.folder(key.hexdigest()[:32])

    def _sources(self) -> list[Path]:
        """The code that shapes a converted graph, which can change while its version number does not."""
        core = Path(__file__).parent
        package = sys.modules[self.model_class.__module__.partition(".")[0]]
        folders = [core / "nn", core / "runtimes", *map(Path, getattr(package, "__path__", ()))]
        files = [core / "processing.py", Path(inspect.getfile(self.model_class))]
        return files + [path for folder in folders for path in sorted(folder.rglob("*.py"))]


_SETTINGS_FILES = {
    *("config.json", "preprocessor_config.json", "processor_config.json", "tokenizer_config.json"),
    *("tokenizer.json", "vocab.json", "vocab.txt", "merges.txt", "added_tokens.json"),
}


def read_model_config(folder: Path) -> dict[str, Any]:
    path = folder / "config.json"
    try:
        config = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise WeightsError(f"Cannot read {path}: {brief(error)}.") from error
    if not isinstance(config, dict):
        raise WeightsError(f"{path} does not hold a model's settings.")
    return config


def is_on_disk(entry: Entry) -> bool:
    if entry.repo:
        return hub.on_disk(entry.repo, entry.revision, (*entry.family.needs, WEIGHT_FILES)) is not None
    return entry.path is not None and entry.path.is_dir()


def obtain(entry: Entry, weights: Path | None = None, *, force: bool = False) -> Checkpoint:
    """Find the entry's files, downloading those that are missing. `weights` replaces its own."""
    needs = entry.family.needs
    if weights is None:
        return _checked(entry, _own_folder(entry, (*needs, WEIGHT_FILES), force), None)
    if not weights.exists():
        raise WeightsError(f"Cannot read the weights {weights}: no such file or folder.")
    entry = replace(entry, measured_precisions=(), verified="untested", accuracy=None)
    folder, file = (weights, None) if weights.is_dir() else (weights.parent, weights)
    if all(hub.first_present(folder, names) for names in needs):
        return _checked(entry, folder, file)
    file = file or _required(folder, WEIGHT_FILES)
    return _checked(entry, _own_folder(entry, needs, force), file)


def _own_folder(entry: Entry, needs: Needs, force: bool) -> Path:
    if entry.path:
        return entry.path
    assert entry.repo
    if not force and (folder := hub.on_disk(entry.repo, entry.revision, needs)):
        return folder
    return hub.download(entry.repo, entry.revision, needs, force=force)


def _checked(entry: Entry, folder: Path, weights: Path | None) -> Checkpoint:
    for names in entry.family.needs:
        _required(folder, names)
    checkpoint = Checkpoint(entry, folder, weights or _required(folder, WEIGHT_FILES))
    family = entry.family
    if family.model_types and (kind := checkpoint.config.get("model_type")) not in family.model_types:
        raise WeightsError(f"{folder} holds a model of type {kind!r}, which is not of family {family.name}.")
    return checkpoint


def _required(folder: Path, names: tuple[str, ...]) -> Path:
    if not folder.is_dir():
        raise WeightsError(f"Cannot read the model folder {folder}: no such folder.")
    if path := hub.first_present(folder, names):
        return path
    raise WeightsError(f"The model folder {folder} has no {' or '.join(names)}.")
