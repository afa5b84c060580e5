"""The `openvino` module, imported so that it reports nothing. Take it from here and nowhere else."""

import sys

# Importing openvino sends a usage event, and converting sends more, unless its telemetry package is missing.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino.passes  # noqa: E402

__all__ = ["openvino"]
