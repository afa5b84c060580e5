"""Writing a checkpoint as a model folder: all that it needs, in safe formats, ready for the Hub."""

import json
import shutil
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors import safe_open

from zoo import cache
from zoo.catalogue import Entry
from zoo.checkpoint import SETTINGS_FILES, Checkpoint
from zoo.errors import UsageError, WeightsError, brief
from zoo.manifest import CURVES, MANIFEST, MANIFEST_FORMAT, RECORD, read_json
from zoo.nn.weights import read_tensors, write_tensors
from zoo.runtimes.pytorch import TorchRuntime

_KEPT_SETTINGS = (
    *("description", "licence", "accuracy", "verified", "abilities", "assumes_presence", "threshold"),
    *("nms_iou", "prompt", "measured_precisions", "synonyms", "options", "tokenizer", "extra_files"),
    *("whole_expressions", "calibration", "judging"),
)


def export(checkpoint: Checkpoint, out: Path) -> None:
    """The folder appears whole or not at all. One that already holds this very export is left as it is."""
    if (out / MANIFEST).is_file() and out.samefile(checkpoint.weights.parent):
        return
    manifest = manifest_of(checkpoint.entry, _origin(checkpoint))
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        if (out / MANIFEST).is_file() and read_json(out / MANIFEST) == manifest:
            return
        raise UsageError(f"{out} already exists. Name a new or empty folder.")
    checkpoint.model_class(checkpoint, TorchRuntime("cpu", "float32"))  # Refuses tensors that do not fit.
    try:
        out.absolute().parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=out.absolute().parent, prefix=".zoo-") as scratch:
            (folder := Path(scratch, "model")).mkdir()
            _write(checkpoint, manifest, folder)
            if out.exists():
                out.rmdir()
            folder.rename(out)
    except OSError as error:
        raise WeightsError(f"Cannot write {out}: {brief(error)}.") from error


def exported_files(checkpoint: Checkpoint, out: Path) -> list[str]:
    of_training = [name for name in (RECORD, CURVES) if (out / name).is_file()]
    return [MANIFEST, "README.md", "model.safetensors", *_companions(checkpoint), *of_training]


def _companions(checkpoint: Checkpoint) -> dict[str, Path]:
    needs = checkpoint.entry.family.needs
    names = {*SETTINGS_FILES, *(name for group in needs for name in group)} if needs else set()
    files = {name: path for name in sorted(names) if (path := checkpoint.folder / name).is_file()}
    if checkpoint.tokenizer_file:
        files["tokenizer.json"] = checkpoint.tokenizer_file
    return files | {name: checkpoint.file(name) for name in checkpoint.entry.extra_files}


def _write(checkpoint: Checkpoint, manifest: dict[str, Any], folder: Path) -> None:
    for name, path in _companions(checkpoint).items():
        shutil.copyfile(path, folder / name)
    write_tensors(read_tensors(checkpoint), folder / "model.safetensors", manifest["origin"])
    story = "The tensors are those of `{source}`, unchanged. Its SHA-256 is `{source_sha256}`."
    write_description(manifest, folder, story.format_map(manifest["origin"]))


def write_description(manifest: dict[str, Any], folder: Path, story: str) -> None:
    """The manifest and the model card. `story` is Markdown on where the weights came from."""
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")
    (folder / "README.md").write_text(_card(manifest, story), encoding="utf-8")


def kept_settings(entry: Entry) -> dict[str, Any]:
    """Those that travel with a model's folder."""
    settings = {name: value for name in _KEPT_SETTINGS if (value := getattr(entry, name)) is not None}
    settings |= {name: asdict(settings[name]) for name in ("calibration", "judging") if name in settings}
    settings["abilities"] = sorted(entry.abilities)
    settings["extra_files"] = {name: url for name, url in entry.extra_files.items() if url}
    return settings


def manifest_of(entry: Entry, origin: dict[str, str]) -> dict[str, Any]:
    manifest = {
        "format": MANIFEST_FORMAT,
        "name": entry.name,
        "family": entry.family.name,
        "settings": kept_settings(entry),
    }
    return json.loads(json.dumps({**manifest, "origin": origin}))


def _origin(checkpoint: Checkpoint) -> dict[str, str]:
    """The file that the tensors first came from. Of a user's own file, only the name is told."""
    entry, path = checkpoint.entry, checkpoint.weights
    if checkpoint.downloaded and entry.url:
        with safe_open(path, "np") as file:
            return {key: file.metadata()[key] for key in ("source", "source_sha256")}
    source = f"{entry.repo}/{path.name}" if checkpoint.downloaded else path.name
    try:
        return {"source": source, "source_sha256": cache.file_digest(path)}
    except OSError as error:
        raise WeightsError(f"Cannot read {path}: {brief(error)}.") from error


def _card(manifest: dict[str, Any], story: str) -> str:
    settings = manifest["settings"]
    fixed = "fixed classes" in settings["abilities"]
    task = "object-detection" if fixed else "zero-shot-object-detection"
    header = ["library_name: ovd-zoo", f"pipeline_tag: {task}"]
    # The Hub accepts only its own list of identifiers.
    if (licence := settings.get("licence", "").lower()) in ("apache-2.0", "mit", "bsd-3-clause", "cc-by-4.0"):
        header.append(f"license: {licence}")
    facts = {
        "Family": manifest["family"],
        "Abilities": ", ".join(settings["abilities"]),
        "Licence": settings.get("licence"),
        "Accuracy": settings.get("accuracy"),
    }
    query = "" if fixed else ' "red car"'
    paragraphs = [
        "\n".join(["---", *header, "---"]),
        f"# {manifest['name']}",
        settings.get("description"),
        "\n".join(f"- {name}: {value}" for name, value in facts.items() if value),
        story,
        "Run it with the detector zoo (`ovd-zoo`):",
        f"```sh\nzoo predict photo.jpg{query} -m FOLDER_OR_REPO_ID\n```",
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"
