"""What a trained folder says of itself: its manifest, its model card and its curves."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from zoo.exporting import manifest_of, write_description
from zoo.manifest import CURVES, RECORD
from zoo.train.folder import RunFolder
from zoo.train.trainer import Trainer
from zoo.train.validation import trained_entry

_SHOWN = ("AP", "AP50", "APr", "APc", "APf", "Acc@0.5")


def headline(figures: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {figures[name]:.3f}" for name in _SHOWN if name in figures)


def draft_description(trainer: Trainer[Any], record: Mapping[str, Any], folder: RunFolder) -> None:
    def images(part: str, kind: str) -> str:
        labeller = record["labelled_by"][part]
        return f"{record['images'][part]} {kind}" + (f", model-labelled by {labeller}" if labeller else "")

    entry = trained_entry(trainer)
    progress = "" if record["finished"] else f" Unfinished: step {record['step']} of {record['steps']}."
    measured_on = images("validation", "validation images" if record["held_out"] else "training images")
    entry = replace(
        entry,
        name=folder.path.resolve().name,
        description=f"{record['run']['model']}, trained on {images('training', 'images')}.{progress}",
        accuracy=f"{headline(record['figures'])} on {measured_on}",
        threshold=round(record.get("threshold", entry.threshold), 6),
    )
    origin = {"trained_from": record["run"]["model"]}
    story = f"`{RECORD}` has the settings and all figures.\n\n![Losses and validation]({CURVES})"
    write_description(manifest_of(entry, origin), folder.drafts, story)
    _plot(record, folder.drafts / CURVES)


def _plot(record: Mapping[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure  # Without pyplot, no window system is looked for.

    figure = Figure(figsize=(10, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    for axes, rows, names, marker in (
        (left, record["losses"], [name for name in record["losses"][0] if name != "step"], ""),
        (right, record["validations"], [name for name in _SHOWN if name in record["figures"]], "o"),
    ):
        for name in names:
            axes.plot([row["step"] for row in rows], [row[name] for row in rows], marker=marker, label=name)
        axes.set(xlabel="step", xlim=(0, record["steps"] * 1.02), ylim=(0, None))
        axes.grid(alpha=0.3)
        axes.legend()
    left.set(title="Training losses")
    right.set(title="Validation", ylim=(0, 1.02))
    figure.savefig(path, dpi=100)
