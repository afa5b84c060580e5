"""Reading a checkpoint's tensors without running anything in it, and fitting them to a network."""

import argparse
import pickle
import re
import zipfile
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from zoo.checkpoint import Checkpoint
from zoo.errors import WeightsError, brief
from zoo.files import replacing
from zoo.notes import note

# Training scripts save their arguments. Paths become pure ones, which Windows can make too.
_HARMLESS: list[Any] = [
    argparse.Namespace,
    (PurePosixPath, "pathlib.PosixPath"),
    (PurePosixPath, "pathlib._local.PosixPath"),
]


def read_tensors(checkpoint: Checkpoint) -> dict[str, Tensor]:
    """The checkpoint's tensors on the CPU, under its authors' names, without a `module.` prefix."""
    path, entry = checkpoint.weights, checkpoint.entry
    try:
        content = load_file(path) if path.suffix == ".safetensors" else _unpickle(path)
        for key in entry.family.state_keys:
            if isinstance(content, Mapping) and isinstance(content.get(key), Mapping):
                content = content[key]
                break
        if not isinstance(content, Mapping) or not all(isinstance(t, Tensor) for t in content.values()):
            raise ValueError("it holds no table of tensors where this family keeps them")
    except Exception as error:
        advice = f" `zoo pull --force {entry.name}` downloads it again." if checkpoint.downloaded else ""
        problem = f"{path} is corrupt or not a checkpoint of {entry.name}"
        raise WeightsError(f"{problem} ({brief(error)}).{advice}") from error
    return {name.removeprefix("module."): tensor for name, tensor in content.items()}


def write_tensors(tensors: Mapping[str, Tensor], path: Path, metadata: Mapping[str, str]) -> None:
    # Copies, because the format has no place for tied or strided tensors.
    apart = {name: tensor.clone(memory_format=torch.contiguous_format) for name, tensor in tensors.items()}
    try:
        with replacing(path) as temporary:
            temporary.touch()
            mode = temporary.stat().st_mode
            save_file(apart, temporary, {"format": "pt", **metadata})
            temporary.chmod(mode)  # The library leaves it readable by its owner alone.
    except Exception as error:
        raise WeightsError(f"Cannot write {path}: {brief(error)}.") from error


def load_strictly(
    module: nn.Module, tensors: Mapping[str, Tensor], checkpoint: Checkpoint, *, unused: str | None = None
) -> None:
    """Give the module these tensors, in float32. Names that hold the pattern `unused` may be extra."""
    wanted = module.state_dict()
    missing = [name for name in wanted if name not in tensors and not _is_counter(name)]
    misshapen = [name for name in wanted if name in tensors and tensors[name].shape != wanted[name].shape]
    extra = [name for name in tensors if name not in wanted and not (unused and re.search(unused, name))]
    require_fit(checkpoint, missing, misshapen, extra)
    fitted = {name: tensors.get(name, torch.tensor(0)).to(tensor.dtype) for name, tensor in wanted.items()}
    module.load_state_dict(fitted, assign=True)


def require_fit(
    checkpoint: Checkpoint, missing: Collection[str], misshapen: Collection[str], extra: Collection[str]
) -> None:
    for fault, names in (("missing", missing), ("of the wrong shape", misshapen)):
        if names:
            problem = f"{_some(names)} {fault}. Is it another model's?"
            raise WeightsError(f"{checkpoint.weights} does not fit {checkpoint.entry.name}: {problem}")
    if unknown := [name for name in extra if not _is_counter(name)]:
        note(f"In {checkpoint.weights}, {_some(unknown)} unknown and not used.")


def _unpickle(path: Path) -> Any:
    with torch.serialization.safe_globals(_HARMLESS):
        try:
            # Mapped, the optimiser's state and a second copy of the weights are never read.
            return torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
        except pickle.UnpicklingError as error:  # Its own message would advise loading the file unsafely.
            found = "something else"
            with suppress(Exception):
                found = min(torch.serialization.get_unsafe_globals_in_checkpoint(path))
            raise ValueError(f"it may hold tensors and plain data only, but holds {found}") from error
        except (RuntimeError, EOFError, OSError) as error:
            raise ValueError("it is cut short or damaged") from error


def _is_counter(name: str) -> bool:
    return name.endswith("num_batches_tracked")


def _some(names: Collection[str]) -> str:
    others = f" and {len(names) - 1} more are" if len(names) > 1 else " is"
    return f"tensor {min(names)}{others}"
