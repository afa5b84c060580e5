"""Files from their authors' own sites. A download resumes, and is never used before it is whole."""

import hashlib
import re
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError, URLError

from zoo import cache
from zoo.errors import OfflineError, WeightsError, brief
from zoo.files import flush, write_text

_TIMEOUT_SECONDS = 60
_ATTEMPTS = 4


def folder_for(url: str) -> Path:
    return cache.root() / "downloads" / hashlib.sha256(url.encode()).hexdigest()[:24]


def fetch(url: str, path: Path, *, force: bool = False) -> Path:
    """Download to `path`, unless it is there. With `force`, the old file stays until the new is whole."""
    if path.exists() and not force:
        return path
    from zoo import hub

    hub.require_online(url)
    with cache.exclusively(path):
        if force or not path.exists():
            _download(url, path)
    return path


def _download(url: str, path: Path) -> None:
    """A broken connection is resumed while that gains bytes."""
    partial = path.with_name(f"{path.name}.partial")
    for attempts_left in reversed(range(_ATTEMPTS)):
        before = _size(partial)
        try:
            _continue(url, partial)
            break
        except (OSError, HTTPException, ValueError) as error:
            if not attempts_left or _size(partial) == before:
                raise _explain(url, error, _size(partial)) from error
    flush(partial)
    partial.replace(path)
    _version_file(partial).unlink(missing_ok=True)


def _continue(url: str, partial: Path) -> None:
    from urllib.request import Request, urlopen

    from huggingface_hub.utils import tqdm

    headers, version_file = {"User-Agent": "ovd-zoo"}, _version_file(partial)
    # Asking again for the last byte keeps the range valid when the file had in fact arrived whole.
    start = max(_size(partial) - 1, 0)
    if start and version_file.exists():
        headers["Range"] = f"bytes={start}-"
        if version := version_file.read_text():
            headers["If-Range"] = version  # The server starts afresh if the file has changed.
    with urlopen(Request(url, headers=headers), timeout=_TIMEOUT_SECONDS) as response:
        start, total = _extent(response, start)
        with partial.open("ab") as file:
            file.truncate(start)
            if not start:
                tag = response.headers.get("ETag", "W/")
                write_text(
                    version_file, response.headers.get("Last-Modified", "") if tag[:2] == "W/" else tag
                )
            name = url.rpartition("/")[2]
            with tqdm(desc=name, initial=start, total=total, unit="B", unit_scale=True, disable=None) as bar:
                while block := response.read(1 << 20):
                    bar.update(file.write(block))
    if total is not None and _size(partial) != total:
        raise ConnectionError("the connection closed early")


def _extent(response: Any, asked_start: int) -> tuple[int, int | None]:
    """Where the response's bytes begin in the file, and the file's length if the server gives it."""
    if response.status != 206:
        return 0, response.length
    given = re.fullmatch(r"bytes (\d+)-(\d+)/(\d+|\*)", response.headers.get("Content-Range", ""))
    if not given or int(given[1]) > asked_start:
        raise ValueError("the server sent another part than was asked for")
    return int(given[1]), int(given[2]) + 1 if given[3] == "*" else int(given[3])


def _explain(url: str, error: Exception, kept: int) -> WeightsError:
    if isinstance(error, HTTPError):
        return WeightsError(f"Cannot download {url}: the server answered HTTP {error.code}.")
    if isinstance(error, URLError) and not isinstance(error.reason, TimeoutError):
        return OfflineError(f"{url} is not on disk, and the network is unreachable ({error.reason}).")
    resumes = f" The next try goes on from {kept / 1e6:,.0f} MB." if kept else ""
    return WeightsError(f"Cannot download {url}: {brief(error)}.{resumes}")


def _version_file(partial: Path) -> Path:
    return partial.with_suffix(".version")


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
