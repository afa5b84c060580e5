"""What the readers share: files, ids, numbers and boxes, with errors that say where."""

import gc
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from zoo.data.dataset import Id
from zoo.errors import ZooError, brief
from zoo.notes import note

Box = tuple[float, float, float, float]


class DataError(ZooError):
    """A data set or a file of predictions that cannot be used."""


@contextmanager
def reading(path: Path, form: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(f"Cannot read {path}: {brief(error)}.") from error
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (ValueError, SyntaxError, LookupError, RecursionError) as error:
        # That is all that the XML parser says of a byte from another encoding.
        hint = " If it has accents, save it as UTF-8." if "invalid token" in str(error) else ""
        raise DataError(f"{path} is not valid {form}: {brief(error)}.{hint}") from error


@contextmanager
def record(path: Path, where: str) -> Iterator[None]:
    """Within it, a fault is blamed on that record. A `ValueError` gives the cause."""
    try:
        yield
    except KeyError as error:
        raise DataError(f"{path}, {where}: it has no {error}.") from error
    except (ValueError, TypeError, OverflowError) as error:
        raise DataError(f"{path}, {where}: {brief(error)}.") from error


def read_json(path: Path) -> Any:
    collecting = gc.isenabled()
    gc.disable()  # Looking for cycles among millions of new objects would double the time.
    try:
        with reading(path, "JSON"):
            return json.loads(path.read_bytes())
    finally:
        if collecting:
            gc.enable()


def read_text(path: Path) -> str:
    with reading(path, "text"):
        text = path.read_text(encoding="utf-8-sig")
    if "\0" in text:  # UTF-16 without its mark is also valid UTF-8.
        raise DataError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    return text


def read_lines(path: Path) -> list[str]:
    return [stripped for line in read_text(path).splitlines() if (stripped := line.strip())]


def listed(path: Path, content: Mapping[str, Any], key: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """The objects of a JSON list, each with the words that point a user to it."""
    items = content.get(key) or []
    if not isinstance(items, list):
        raise DataError(f"{path}: {key!r} must be a list.")
    for position, item in enumerate(items):
        if not isinstance(item, dict):
            raise DataError(f"{path}, {key}[{position}]: it must be an object.")
        yield f"{key}[{position}]" + (f" (id {item['id']!r})" if "id" in item else ""), item


def identifier(value: Any) -> Id:
    """7, 7.0 and "7" are one id."""
    if isinstance(value, str):
        return int(value) if value.strip().removeprefix("-").isdecimal() else value
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    raise ValueError(f"an id is a whole number or a string, not {value!r}")


def number(value: Any, name: str) -> float:
    try:
        if math.isfinite(parsed := float(value)):
            return parsed
    except (TypeError, ValueError):
        pass
    raise ValueError(f"its {name} has {value!r} where a number belongs")


def flag(value: Any, name: str) -> bool:
    text = str(value or 0).strip().lower()
    if text not in ("0", "1", "1.0", "false", "true", "unspecified", ""):
        raise ValueError(f"its {name} is {value!r}, and must be 0 or 1")
    return text in ("1", "1.0", "true")


def coco_box(value: Any) -> Box:
    """The corners of `[x, y, width, height]`."""
    if not isinstance(value, list | tuple) or len(value) != 4:
        raise ValueError(f"its bbox is {value!r}, and must be [x, y, width, height]")
    x, y, width, height = (number(side, "bbox") for side in value)
    if width < 0 or height < 0:
        raise ValueError(f"its bbox {value!r} has a negative size")
    return x, y, x + width, y + height


def has_area(box: Box) -> bool:
    return box[2] > box[0] and box[3] > box[1]


def columns(rows: Sequence[Sequence[Any]], *names: str) -> dict[str, Any]:
    """From a row for each object to the parallel fields of a `Sample`."""
    return {name: [row[position] for row in rows] for position, name in enumerate(names)}


def labeller(description: object) -> str | None:
    """The model that a data set's description credits with its labels."""
    credit = re.match(r"Model-labelled by (.+), with zoo ", str(description))
    return credit[1] if credit else None


def note_empty_boxes(places: Sequence[str]) -> None:
    if places:
        count = "1 box" if len(places) == 1 else f"{len(places):,} boxes"
        note(f"Left out {count} with no width or height: {some(places)}.")


def some(items: Sequence[object], most: int = 3) -> str:
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + rest
