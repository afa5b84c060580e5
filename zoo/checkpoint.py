"""A catalogue entry's files on disk."""

import hashlib
import inspect
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from zoo import cache, downloads
from zoo.catalogue import Entry
from zoo.errors import PluginError, WeightsError, brief
from zoo.family import Family
from zoo.manifest import read_json

if TYPE_CHECKING:
    from tokenizers import Tokenizer

SETTINGS_FILES = (
    *("config.json", "preprocessor_config.json", "processor_config.json", "tokenizer_config.json"),
    *("tokenizer.json", "vocab.json", "vocab.txt", "merges.txt"),
    *("added_tokens.json", "special_tokens_map.json"),
)
_LIBRARIES = ("ovd-zoo", "openvino", "timm", "tokenizers", "torch", "torchvision", "transformers")


@dataclass(frozen=True)
class Checkpoint:
    entry: Entry
    folder: Path
    """Holds the settings and vocabularies."""
    weights: Path
    tokenizer_file: Path | None = None
    downloaded: bool = False

    @cached_property
    def config(self) -> dict[str, Any]:
        return read_json(self.folder / "config.json")

    def tokenizer(self) -> "Tokenizer":
        """The one that the entry names as `tokenizer`."""
        from zoo.text import parse_tokenizer

        if self.tokenizer_file is None:
            raise PluginError(f"{self.entry.name} needs a 'tokenizer' in its catalogue entry.")
        try:
            return parse_tokenizer(self.tokenizer_file.read_text(encoding="utf-8"))
        except Exception as error:
            raise WeightsError(f"Cannot read {self.tokenizer_file}: {brief(error)}.") from error

    def file(self, name: str, *, force: bool = False) -> Path:
        """One of the entry's `extra_files`: from beside the weights, or else downloaded."""
        if (beside := self.weights.with_name(name)).is_file():
            return beside
        if (url := self.entry.extra_files.get(name)) is None:
            raise WeightsError(f"{self.entry.name} needs {beside}, which is not there.")
        try:
            return downloads.fetch(url, downloads.folder_for(url) / name, force=force)
        except WeightsError as error:
            raise type(error)(
                f"{self.entry.name} needs {name}, which is not beside its weights. {error}"
            ) from error

    @cached_property
    def model_class(self) -> Any:
        return import_model(self.entry.family)

    @cached_property
    def cache_folder(self) -> Path:
        """For anything made from this checkpoint. Other weights, libraries or code get another folder."""
        key = hashlib.sha256(
            repr((self.entry.family.model, self.entry.options, sorted(self.entry.abilities))).encode()
        )
        settings = [path for name in SETTINGS_FILES if (path := self.folder / name).is_file()]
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


def import_model(family: Family) -> Any:
    return import_part(family, family.model)


def import_part(family: Family, location: str | None) -> Any:
    try:
        return resolve_name(location or "")
    except Exception as error:
        problem = f"{type(error).__name__}: {brief(error)}"
        raise PluginError(f"Family {family.name!r} cannot import {location} ({problem}).") from error
