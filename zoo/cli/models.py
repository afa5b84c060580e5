"""`zoo list`, `zoo info` and `zoo pull`."""

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from zoo.cli import options
from zoo.cli.terminal import fields, table
from zoo.config import VERIFIED
from zoo.errors import ZooError
from zoo.family import Ability
from zoo.notes import note

if TYPE_CHECKING:
    from zoo.catalogue import Catalogue, Entry

_Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def list_models(as_json: _Json = False) -> None:
    """Show every model, and how far it was verified."""
    from zoo.catalogue import Catalogue

    catalogue = Catalogue()
    for complaint in catalogue.complaints:
        note(complaint)
    records = [_record(entry, catalogue) for entry in catalogue.entries.values()]
    if as_json:
        print(json.dumps(records))
        return
    rows = [
        [
            record["name"] + (" *" if record["default"] else ""),
            ", ".join(record["abilities"]),
            _size(record) or "",
            record["licence"] or "",
            _origin(catalogue[record["name"]]),
            "yes" if record["downloaded"] else "no" if record["source"] else "no weights",
            record["verified"],
        ]
        for record in records
    ]
    print(table([["model", "abilities", "size", "licence", "from", "on disk", "verified"], *rows], right=[2]))
    print(f"\n* Without --model, the first of these that can be had: {', '.join(catalogue.default)}.")


def info(model: options.ModelArgument, as_json: _Json = False) -> None:
    """Describe one model: its source, licence, accuracy and defaults."""
    from zoo.catalogue import Catalogue
    from zoo.resolving import find_entry

    catalogue = Catalogue()
    entry = find_entry(catalogue, model)
    record = _record(entry, catalogue)
    record["classes"] = _classes(entry) if record["downloaded"] else None
    if as_json:
        print(json.dumps(record))
        return
    absent = "points at something even when the thing is absent" if record["assumes_presence"] else None
    source = " ".join(filter(None, [record["source"], entry.file, entry.revision and f"at {entry.revision}"]))
    on_disk = "yes" if record["downloaded"] else f"no; `zoo pull {entry.name}` downloads it"
    pairs = [
        *((name, record[name]) for name in ("name", "description", "family")),
        ("abilities", ", ".join(record["abilities"])),
        ("scoring", record["scoring"]),
        ("beware", absent),
        ("scores", None if entry.family.gives_confidence else "none: it gives no confidence"),
        ("source", source or f"none; `zoo train {entry.name} DATASET --out DIR` makes its weights"),
        ("size", _size(record)),
        ("on disk", on_disk if source else None),
        *((name, record[name]) for name in ("licence", "accuracy", "verified", "threshold")),
        ("prompt", entry.prompt if entry.prompt != "{}" else None),
        ("classes", ", ".join(record["classes"]) if record["classes"] else None),
    ]
    print(fields(pairs))


def pull(
    model: options.ModelArgument,
    force: Annotated[bool, typer.Option("--force", help="Download again what is already on disk.")] = False,
    masks: Annotated[bool, typer.Option("--masks", help="Also the model that makes its masks.")] = False,
) -> None:
    """Download a model and prepare it for this machine. After that it needs no network."""
    from zoo.catalogue import Catalogue
    from zoo.loading import load_checkpoint, provider_entry
    from zoo.obtaining import is_on_disk, obtain
    from zoo.request import needs_provider
    from zoo.resolving import find_entry
    from zoo.runtimes.choice import Choice

    catalogue = Catalogue()
    checkpoint = obtain(find_entry(catalogue, model), force=force)
    detector = load_checkpoint(checkpoint, Choice.of("auto", "auto", "auto"))
    note(f"{detector.name} is ready: {detector.device}, {detector.runtime}, {detector.precision}.")
    print(checkpoint.folder)
    if needs_provider(detector.entry):
        if masks:
            pull(provider_entry(catalogue).name, force)
        elif (provider := catalogue.entries.get(catalogue.mask_provider)) and not is_on_disk(provider):
            note(f"Its masks come from {provider.name}, which --masks would download too.")


def _record(entry: "Entry", catalogue: "Catalogue") -> dict[str, Any]:
    from zoo.obtaining import is_on_disk

    family = entry.family
    plain = ("description", "revision", "file", "licence", "size_mb", "accuracy", "threshold", "prompt")
    return {
        "name": entry.name,
        "family": family.name,
        "abilities": [ability for ability in Ability if ability in entry.abilities],
        "scoring": family.scoring,
        "assumes_presence": entry.assumes_presence,
        "source": entry.repo or entry.url or (entry.path and str(entry.path)),
        **{name: getattr(entry, name) for name in plain},
        "verified": VERIFIED[entry.verified],
        "downloaded": is_on_disk(entry),
        "default": entry.name in catalogue.default,
    }


def _origin(entry: "Entry") -> str:
    return "authors' site" if entry.url else "Hub" if entry.repo else "folder" if entry.path else "zoo train"


def _size(record: dict[str, Any]) -> str | None:
    return f"{record['size_mb']:,.0f} MB" if record["size_mb"] else None


def _classes(entry: "Entry") -> list[str] | None:
    if Ability.FIXED_CLASSES not in entry.abilities:
        return None
    from zoo.loading import load_checkpoint
    from zoo.obtaining import obtain
    from zoo.runtimes.choice import Choice

    try:
        return list(load_checkpoint(obtain(entry), Choice.of("cpu", "auto", "float32")).classes)
    except ZooError as error:
        note(f"Its classes cannot be listed. {error}")
        return None
