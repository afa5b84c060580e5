"""The classes of the published checkpoints."""

from pathlib import Path


def lvis_classes() -> dict[str, list[str]]:
    """Each name, in the order of the network's outputs, with its synonyms."""
    lines = Path(__file__).with_name("lvis.txt").read_text(encoding="utf-8").splitlines()
    rows = (line.partition(": ") for line in lines if not line.startswith("#"))
    return {name: others.split(", ") if others else [] for name, _, others in rows}
