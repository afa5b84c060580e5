"""`zoo-model.json`, which marks a model folder that the zoo wrote and says what it holds."""

import json
from pathlib import Path
from typing import Any

from zoo.config import SOURCES, check_settings
from zoo.errors import WeightsError, brief

MANIFEST = "zoo-model.json"
MANIFEST_FORMAT = 1
# What `zoo train` adds to the folder.
RECORD = "training.json"
CURVES = "curves.png"


def stored_settings(folder: Path) -> dict[str, Any]:
    """The folder's catalogue settings, with its family. Empty for a folder that has no manifest."""
    if not (path := folder / MANIFEST).is_file():
        return {}
    manifest = read_json(path)
    if (version := manifest.get("format")) != MANIFEST_FORMAT:
        raise WeightsError(
            f"{path} has format {version!r}, and this reads {MANIFEST_FORMAT}. Upgrade ovd-zoo."
        )
    if not isinstance(manifest.get("settings"), dict):
        raise WeightsError(f"{path} has no settings.")
    settings = {**manifest["settings"], "family": manifest.get("family")}
    check_settings(settings, str(path))
    # A folder says what it holds, and may not send the zoo to an address for it.
    settings["extra_files"] = dict.fromkeys(settings.get("extra_files", ()))
    return {key: value for key, value in settings.items() if key not in (*SOURCES, "revision", "file")}


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise WeightsError(f"Cannot read {path}: {brief(error)}.") from error
    if not isinstance(content, dict):
        raise WeightsError(f"{path} does not hold a model's settings.")
    return content
