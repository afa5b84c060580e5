"""Keeping up a JSON file that lists a whole split, once it holds people's corrections."""

import json
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

from zoo.data.records import DataError, read_json
from zoo.errors import brief
from zoo.labelling.workspace import Item, Workspace

Extend = Callable[[dict[str, Any], list[Item]], None]
"""Adds the items' images and labels to the file's content."""


def update_listing(workspace: Workspace, name: str, new: list[Item], gone: list[str], extend: Extend) -> None:
    """New images join the corrections, and those that were deleted from the set leave with their labels."""
    if not new and not gone:
        return
    content = read_json(path := workspace.folder / name)
    try:
        ids = {PurePosixPath(image["file_name"]).name: image["id"] for image in content["images"]}
        new = [item for item in new if item.file_name not in ids]
        lost = {ids[file] for image in gone if (file := PurePosixPath(image).name) in ids}
        if not new and not lost:
            return
        if new:
            extend(content, new)
        content["images"] = [image for image in content["images"] if image["id"] not in lost]
        for kind in content.keys() & {"annotations", "absent"}:
            content[kind] = [record for record in content[kind] if record["image_id"] not in lost]
    except (KeyError, TypeError, ValueError) as error:
        raise DataError(f"Cannot update {path}: its format has changed ({brief(error)}).") from error
    workspace.write(name, [json.dumps(content)], despite_edits=True)
