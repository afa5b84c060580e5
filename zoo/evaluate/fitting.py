"""Fitting a model's scores to the chance of being right on the user's data, and keeping the result."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import tomlkit

from zoo import hub
from zoo.catalogue import Catalogue, Entry
from zoo.config import SOURCES
from zoo.errors import ZooError
from zoo.evaluate.scoring import Scores
from zoo.files import write_text
from zoo.manifest import MANIFEST, read_json, stored_settings
from zoo.query.calibrating import logit, sigmoid
from zoo.query.constants import CALIBRATED_THRESHOLD, Calibration

_FEWEST = 20
_FLATTEST = 0.25
_STEPS = 50


def fit(results: Sequence[Scores], earlier: Calibration | None) -> Calibration:
    """Platt scaling of the scores as they were given, folded into the calibration that gave them."""
    logits = logit(np.concatenate([one.scores[one.judged] for one in results]))
    right = np.concatenate([one.matched[one.judged] for one in results])
    hits, misses = int(right.sum()), int((~right).sum())
    if min(hits, misses) < _FEWEST:
        raise ZooError(
            f"A fit needs {_FEWEST} right boxes and {_FEWEST} wrong ones, and the model gave {hits} and "
            f"{misses}. Use more images. Nothing was saved."
        )
    # Platt's targets stop short of 0 and 1, which keeps the fit finite when a score parts right from wrong.
    slope, offset = _logistic(logits, np.where(right, (hits + 1) / (hits + 2), 1 / (misses + 2)))
    if not slope > _FLATTEST:
        raise ZooError(
            "On this data the model's higher scores are hardly more often right, so no fit would help. "
            "--class words a class differently, and `zoo train` makes a model for it. Nothing was saved."
        )
    before = asdict(earlier or Calibration(slope=1, offset=0))
    scaled = {name: value * slope + (offset if name == "offset" else 0) for name, value in before.items()}
    return Calibration(**{name: round(value, 4) for name, value in scaled.items()})


def threshold_for(results: Sequence[Scores]) -> float:
    """The common one, unless the model is so weak here that hardly a box would reach it."""
    best_f1 = np.mean([one.at(one.best_threshold())["F1"] for one in results])
    return round(float(best_f1) / 2, 2) if best_f1 < CALIBRATED_THRESHOLD else CALIBRATED_THRESHOLD


def save(calibration: Calibration, threshold: float, entry: Entry, catalogue: Catalogue) -> tuple[Path, str]:
    """The file that now holds it, and the name of the model that has it."""
    figures = {name: value for name, value in asdict(calibration).items() if value or name == "offset"}
    settings = {"calibration": figures, "threshold": threshold}
    if entry.name in catalogue.entries:
        return _save_in_config(entry.name, settings, catalogue), entry.name
    if entry.path and (path := entry.path / MANIFEST).is_file():
        manifest = read_json(path)
        manifest["settings"] |= settings
        write_text(path, json.dumps(manifest, indent=2) + "\n")
        return path, entry.name
    name = f"{(entry.path.resolve() if entry.path else Path(str(entry.repo))).name}-fitted"
    return _save_in_config(name, _definition(entry) | settings, catalogue), name


def _definition(entry: Entry) -> dict[str, Any]:
    """The settings by which `zoo.toml` would name that folder or Hub repo."""
    if entry.path:
        return {"family": entry.family.name, "path": str(entry.path.resolve())}
    # The catalogue cannot read a repo's manifest before its download, so the settings are copied.
    folder = hub.on_disk(str(entry.repo), None, ())
    stored = stored_settings(folder) if folder else {}
    stored.pop("extra_files", None)  # They lie beside the weights.
    return {"family": entry.family.name, "repo": entry.repo, **stored}


def _save_in_config(name: str, settings: dict[str, Any], catalogue: Catalogue) -> Path:
    path = (catalogue.user_config or Path("zoo.toml")).resolve()
    if not catalogue.user_config and path.exists():
        raise ZooError(f"{path} is the zoo's own catalogue. Fit from another folder, or set ZOO_CONFIG.")
    config = tomlkit.parse(path.read_text(encoding="utf-8-sig") if path.exists() else "")
    table = config.setdefault("models", tomlkit.table(is_super_table=True)).setdefault(name, {})
    if any(key in settings and table and table.get(key) != settings[key] for key in SOURCES):
        raise ZooError(f"In {path}, {name} is another model. Rename it there, and fit again.")
    table.update(settings | {"calibration": tomlkit.inline_table()})
    table["calibration"].update(settings["calibration"])
    write_text(path, tomlkit.dumps(config))
    return path


def _logistic(values: np.ndarray, targets: np.ndarray) -> tuple[float, float]:
    """By Newton's method, which from zero does not overshoot."""
    inputs, weights = np.column_stack([values, np.ones_like(values)]), np.zeros(2)
    for _ in range(_STEPS):
        chances = sigmoid(inputs @ weights)
        curvature = (inputs.T * chances * (1 - chances)) @ inputs
        step = np.linalg.lstsq(curvature, inputs.T @ (chances - targets))[0]
        weights -= step
        if np.abs(step).max() < 1e-7:
            break
    return float(weights[0]), float(weights[1])
