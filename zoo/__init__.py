"""Find things in pictures by describing them.

>>> detector = zoo.load("owlvit-b32")
>>> found = detector.predict("street.jpg", ["red car", "bicycle"])
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from zoo.errors import ImageError, QueryError, UsageError, WeightsError, ZooError

if TYPE_CHECKING:
    from zoo.detections import Detection, Detections
    from zoo.detector import Detector
    from zoo.loading import load
    from zoo.video import frames

__all__ = [
    "Detection",
    "Detections",
    "Detector",
    "ImageError",
    "QueryError",
    "UsageError",
    "WeightsError",
    "ZooError",
    "frames",
    "load",
]

# Imported on first use, so that `zoo --help` and plugin discovery stay quick.
_HOMES = {
    "Detection": "detections",
    "Detections": "detections",
    "Detector": "detector",
    "frames": "video",
    "load": "loading",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("ovd-zoo")
    if name in _HOMES:
        return getattr(import_module(f"zoo.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'zoo' has no attribute {name!r}")
