"""Converting a model in a process of its own.

PyTorch and transformers cannot be unloaded, and would hold most of a gigabyte for as long as the caller runs.
"""

import json
import logging
import pickle
import subprocess
import sys
from contextlib import suppress

from zoo.checkpoint import Checkpoint
from zoo.notes import logger, note
from zoo.runtimes.base import Runtime

_NOTE = "zoo note: "
_START = "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); import {0}; {0}._serve()"


def prepare_apart(checkpoint: Checkpoint, runtime: Runtime) -> None:
    """Fill the cache. If that fails, loading converts in this process, and raises what is wrong."""
    if "torch" in sys.modules or runtime.is_prepared(checkpoint):
        return
    # -P keeps the working folder, which is the user's, off the path.
    command, pipe = [sys.executable, "-P", "-W", "ignore", "-c", _START.format(__name__)], subprocess.PIPE
    with suppress(OSError, pickle.PicklingError, AttributeError, TypeError):
        work = pickle.dumps(sys.path) + pickle.dumps((checkpoint, runtime))
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as child:
            assert child.stdin and child.stdout
            child.stdin.write(work)
            child.stdin.close()
            for line in child.stdout:
                if line.startswith(_NOTE.encode()):
                    note(json.loads(line[len(_NOTE) :]))


class _Forwarder(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(f"\n{_NOTE}{json.dumps(record.getMessage())}", flush=True)


def _serve() -> None:
    logger.handlers = [_Forwarder()]
    checkpoint, runtime = pickle.load(sys.stdin.buffer)
    checkpoint.model_class(checkpoint, runtime)
