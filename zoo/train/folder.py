"""The folder of a run: a model folder, with the run's record and, until it ends, its checkpoint."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from zoo.errors import UsageError, WeightsError, brief
from zoo.files import flush
from zoo.journal import differences
from zoo.manifest import CURVES, MANIFEST, RECORD, read_json
from zoo.obtaining import WEIGHT_FILES
from zoo.train.trainer import TrainingError

RECORD_FORMAT = 1
CHECKPOINT = "checkpoint.pt"

_LOCK = ".zoo-lock"
_DRAFTS = ".zoo-drafts"
_RESULTS = (CHECKPOINT, MANIFEST, WEIGHT_FILES[0], "README.md", CURVES)


class RunFolder:
    """Files are written among the drafts and then moved, so a kill or a full disk leaves each one whole."""

    def __init__(self, path: Path, run: Mapping[str, Any]) -> None:
        """`run` has all that decides the result."""
        self.path, self.run = path, json.loads(json.dumps(run))
        self.drafts = path / _DRAFTS

    def check(self, overwrite: bool) -> bool:
        """Whether there is a run to go on with. Refuses a folder whose content would be lost."""
        if not (self.path / RECORD).is_file():
            others = self.path.is_dir() and {path.name for path in self.path.iterdir()} - {_LOCK, _DRAFTS}
            if others or self.path.is_file():
                raise UsageError(
                    f"{self.path} exists, and is not from `zoo train`. Name a new or empty folder."
                )
            return False
        record = read_json(self.path / RECORD)
        if (version := record.get("format")) != RECORD_FORMAT or not isinstance(record.get("run"), dict):
            raise UsageError(
                f"{self.path / RECORD} has format {version!r}, and this reads {RECORD_FORMAT}. "
                "Upgrade ovd-zoo, or name another folder."
            )
        if overwrite or not any((self.path / name).exists() for name in _RESULTS):
            return False
        advice = "Name another folder, or replace it with --overwrite."
        if record.get("finished") or not (self.path / CHECKPOINT).is_file():
            raise UsageError(f"{self.path} already holds a trained model. {advice}")
        # A later release may add or drop settings, which is no reason to lose a run.
        shared = [name for name in self.run if name in record["run"]]
        earlier, now = ({name: run[name] for name in shared} for run in (record["run"], self.run))
        if changed := differences(earlier, now):
            raise UsageError(f"{self.path} holds an unfinished run that differs in {changed}. {advice}")
        return True

    @contextmanager
    def claimed(self, overwrite: bool) -> Iterator[None]:
        with ExitStack() as stack:
            with self.writing():
                self.path.mkdir(parents=True, exist_ok=True)
                try:
                    stack.enter_context(FileLock(self.path / _LOCK, timeout=0))
                except Timeout:
                    raise TrainingError(f"Another process is training into {self.path}.") from None
                stack.callback(shutil.rmtree, self.drafts, ignore_errors=True)
                shutil.rmtree(self.drafts, ignore_errors=True)
                self.drafts.mkdir()
                if not self.check(overwrite):
                    for name in _RESULTS:
                        (self.path / name).unlink(missing_ok=True)
                    self.draft_record({"finished": False})
                    self.commit()
            yield
            (self.path / CHECKPOINT).unlink(missing_ok=True)
        (self.path / _LOCK).unlink(missing_ok=True)

    def draft_record(self, content: Mapping[str, Any]) -> dict[str, Any]:
        record = {"format": RECORD_FORMAT, "run": self.run, **content}
        (self.drafts / RECORD).write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")
        return record

    def commit(self) -> None:
        """Move the drafts into place. The record comes last, since it may call the run finished."""
        last = {MANIFEST: 1, RECORD: 2}
        for path in sorted(self.drafts.iterdir(), key=lambda path: last.get(path.name, 0)):
            flush(path)
            path.replace(self.path / path.name)

    def save_checkpoint(self, state: Mapping[str, Any]) -> None:
        with self.writing():
            with (draft := self.drafts / CHECKPOINT).open("wb") as file:
                torch.save(dict(state), file)
            flush(draft)
            draft.replace(self.path / CHECKPOINT)

    def load_checkpoint(self) -> dict[str, Any] | None:
        if not (path := self.path / CHECKPOINT).is_file():
            return None
        try:
            return torch.load(path, map_location="cpu", weights_only=True)
        except Exception as error:
            raise TrainingError(f"{path} is damaged. --overwrite starts the run again.") from error

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except WeightsError as error:
            raise self._unwritable(error.__cause__ or error) from error
        except (OSError, RuntimeError) as error:
            # PyTorch answers a failed write with an error of its own, about its position in the file.
            if not isinstance(cause := error if isinstance(error, OSError) else error.__context__, OSError):
                raise
            raise self._unwritable(cause) from error

    def kept(self) -> str:
        """A sentence, with a leading space, for the end of an error."""
        return f" The last good checkpoint is {path}." if (path := self.path / CHECKPOINT).is_file() else ""

    def _unwritable(self, cause: BaseException) -> TrainingError:
        return TrainingError(f"Cannot write to {self.path}: {brief(cause)}.{self.kept()}")
