"""A checkpoint from its authors' site is turned into safetensors once, with its hash, and then deleted."""

import re
import shutil
from pathlib import Path, PurePath

from zoo import cache, downloads
from zoo.catalogue import Entry
from zoo.checkpoint import Checkpoint
from zoo.errors import ConfigError, WeightsError, brief
from zoo.notes import note

_PLAIN_NAME = re.compile(r"\w[\w.+ -]*")


def converted_name(member: str | None) -> str:
    """`member` is the checkpoint's name within an archive."""
    return f"{member or 'model'}.safetensors"


def fetch_converted(entry: Entry, force: bool) -> Path:
    """Gives the folder. If the entry has a `file`, its address is that of an archive."""
    url = str(entry.url)
    if entry.file and not _PLAIN_NAME.fullmatch(entry.file):
        raise ConfigError(f"{entry.name} has the file {entry.file!r}. Give its name, without any folder.")
    folder = downloads.folder_for(url)
    converted = folder / converted_name(entry.file)
    if converted.exists() and not force:
        return folder
    with cache.exclusively(folder / converted_name(None)):  # One lock for all the members of an archive.
        if force or not converted.exists():
            original = folder / ("original.safetensors" if url.endswith(".safetensors") else "original")
            digest = cache.file_digest(downloads.fetch(url, original, force=force))
            if entry.sha256 and digest != entry.sha256.lower():
                original.unlink()
                raise WeightsError(
                    f"{url} has the SHA-256 {digest}, and {entry.name} expects {entry.sha256}."
                )
            if entry.file:
                _convert_members(entry, entry.file, original, digest, force)
            else:
                _convert(entry, original, converted, digest, entry.name)
            original.unlink()
    return folder


def _convert_members(entry: Entry, wanted: str, archive: Path, digest: str, force: bool) -> None:
    """All the checkpoints like the wanted one, so that the archive need not be kept or fetched again."""
    from zoo.archives import FAULTS, members

    suffix, names = PurePath(wanted).suffix.lower(), []
    unpacked = archive.with_name("member" + suffix)
    try:
        for path, source in members(archive, [suffix]):
            if not _PLAIN_NAME.fullmatch(path.name) or path.name in names:
                continue
            names.append(path.name)
            if (converted := archive.with_name(converted_name(path.name))).exists() and not force:
                continue
            with unpacked.open("wb") as file:
                shutil.copyfileobj(source, file)
            try:
                _convert(entry, unpacked, converted, digest, path.name)
            except WeightsError as error:
                if path.name == wanted:
                    raise
                note(f"Left out {path.name}: {brief(error.__cause__ or error)}.")
    except FAULTS as error:
        advice = f"`zoo pull --force {entry.name}` downloads it again."
        raise WeightsError(f"Cannot unpack {entry.url}: {brief(error).rstrip(':')}. {advice}") from error
    finally:
        unpacked.unlink(missing_ok=True)
    if wanted not in names:
        others = f" It has {', '.join(names[:8])}." if names else ""
        raise WeightsError(f"The archive {entry.url} has no {wanted}.{others}")


def _convert(entry: Entry, original: Path, converted: Path, digest: str, name: str) -> None:
    from zoo.nn.weights import read_tensors, write_tensors

    tensors = read_tensors(Checkpoint(entry, original.parent, original, downloaded=True))
    note(f"Converting {name} to safetensors. This happens once.")
    write_tensors(tensors, converted, {"source": str(entry.url), "source_sha256": digest})
