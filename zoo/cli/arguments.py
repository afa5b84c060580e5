"""Sorting the arguments of `zoo predict` into images and queries."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from zoo.errors import ImageError, UsageError
from zoo.folders import MEDIA_SUFFIXES, Input, is_url, media_in
from zoo.notes import note


def split_arguments(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """The sources and the queries."""
    if not arguments[0]:
        raise UsageError("The first argument is empty. It must be an image, a folder or a URL.")
    sources, queries = [arguments[0]], []
    for argument in arguments[1:]:
        has_separator = "/" in argument or os.sep in argument
        if _is_source_by_name(argument) or (has_separator and os.path.exists(argument)):  # noqa: PTH110
            sources.append(argument)
            continue
        if os.path.isdir(argument):  # noqa: PTH112  Path.is_dir raises on a long sentence.
            note(f"{argument!r} is taken as a query. Write {argument}/ for the folder of that name.")
        elif argument.endswith(("/", os.sep)):
            note(f"{argument!r} is taken as a query, since there is no such folder.")
        elif Path(argument).suffix and os.path.isfile(argument):  # noqa: PTH113
            note(f"{argument!r} is taken as a query. For a file of queries, write --queries {argument}.")
        elif Path(argument).suffix.lower() in (".csv", ".json", ".jsonl", ".txt"):
            note(f"{argument!r} is taken as a query. To save the results there, write > {argument}.")
        queries.append(argument)
    return sources, queries


def find_inputs(sources: Sequence[str], on_error: Callable[[ImageError], None]) -> list[Input]:
    """The images and videos that the sources stand for. Missing ones are reported before a model loads."""
    inputs = []
    for source in sources:
        if is_url(source):
            inputs.append(Input(source, _file_name(source)))
        elif not os.path.exists(source):  # noqa: PTH110
            hint = (
                "" if _is_source_by_name(source) else " The first argument is the image, then come queries."
            )
            on_error(ImageError(f"Cannot read {source}: no such file or folder.{hint}"))
        elif not (path := Path(source)).is_dir():
            inputs.append(Input(source, path.name))
        elif found := _in_folder(path, on_error):
            inputs += found
        else:
            on_error(ImageError(f"The folder {source} holds no images."))
    return inputs


def _in_folder(folder: Path, on_error: Callable[[ImageError], None]) -> list[Input]:
    """A phone's folder has clips among its photos, and their frames would swamp those."""
    found = list(media_in(folder, on_error))
    images, videos = [item for item in found if not item.is_video], [item for item in found if item.is_video]
    if images and videos:
        note(f"Left out the videos among the images of {folder}. To use one, name it: {videos[0].name}")
    return images or videos


def _is_source_by_name(argument: str) -> bool:
    return is_url(argument) or Path(argument).suffix.lower() in MEDIA_SUFFIXES


def _file_name(url: str) -> str:
    try:
        name = PurePosixPath(unquote(urlsplit(url).path)).name
    except ValueError:
        name = ""
    safe = "".join(letter if letter.isalnum() or letter in " .-" else "_" for letter in name)
    return safe[-100:].lstrip(".") or "image"
