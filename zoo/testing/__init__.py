"""The conformance suite. Every built-in family passes it, and a plugin's author runs it in two lines:

def test_conformance():
    zoo.testing.check("my-model")
"""

import os
from pathlib import Path

from zoo.catalogue import Catalogue
from zoo.errors import PluginError
from zoo.resolving import resolve
from zoo.testing import boxes, declarations, devices, extras, masks, state
from zoo.testing.subject import Check, ConformanceError, Example, NotApplicable, Subject

__all__ = ["ConformanceError", "Example", "check"]

_CHECKS: dict[str, Check] = {
    "abilities": declarations.abilities,
    "scores": declarations.scores,
    "boxes": boxes.conventions,
    "location": boxes.location,
    "labels": declarations.labels,
    "limits": declarations.limits,
    "determinism": state.determinism,
    "threads": state.threads,
    "batches": state.batches,
    "scoring": declarations.scoring,
    "presence": declarations.presence,
    "captions": extras.captions,
    "masks": masks.declared,
    "questions": extras.questions,
    "runtimes": devices.runtimes,
    "cuda": devices.fake_cuda,
}
_WITHOUT_VOCABULARY = ("masks", "runtimes", "cuda")


def check(
    model: str | os.PathLike[str],
    *,
    weights: str | os.PathLike[str] | None = None,
    trained: bool = True,
    example: Example | None = None,
    catalogue: Catalogue | None = None,
) -> dict[str, str]:
    """Run every check. Gives each one's outcome, or raises `ConformanceError` with all that must be fixed.

    Random weights find nothing, so pass `trained=False` with them. `example` is for a model that cannot find
    the cup or the person in the sample photos.
    """
    checkpoint = resolve(
        catalogue or Catalogue(), os.fspath(model), None if weights is None else Path(weights)
    )
    subject = Subject(checkpoint, trained, example)
    outcomes: dict[str, str] = {}
    failures: dict[str, str] = {}
    for name, run in _CHECKS.items():
        try:
            if not subject.finds and name not in _WITHOUT_VOCABULARY:
                raise NotApplicable("it finds nothing by itself")
            run(subject)
            outcomes[name] = "passed"
        except NotApplicable as reason:
            outcomes[name] = f"skipped: {reason}"
        except (ConformanceError, PluginError) as error:
            failures.setdefault(str(error), name)
            if name == "abilities":  # The others build on what the model declares.
                break
    if failures:
        lines = (f"- {name}: {message}" for message, name in failures.items())
        raise ConformanceError("\n".join([f"{checkpoint.entry.name} does not conform:", *lines]))
    return outcomes
