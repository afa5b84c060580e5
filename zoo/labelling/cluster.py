"""Spreading the work over several GPUs or machines, with Ray Data. Only this process writes the journal."""

import logging
import math
import os
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

from zoo.errors import UsageError, ZooError, brief
from zoo.labelling.planning import Task
from zoo.labelling.running import Runner, model_identity
from zoo.labelling.working import Outcome, Work
from zoo.notes import note

if TYPE_CHECKING:
    from zoo.detector import Detector

LOCAL = "local"

# A few seconds of work, which is the most that a killed worker loses.
_CPU_BATCH, _GPU_BATCH = 8, 64
_CORES_EACH = 4
_ATTEMPTS = 5


@contextmanager
def connected(address: str, workers: int | None, device: str) -> Iterator["Cluster"]:
    """A cluster of this machine alone, which ends with the block, or the running one at `address`."""
    if not find_spec("ray"):
        raise ZooError("--ray needs Ray, which is not installed. Install the extra: ovd-zoo[ray].")
    if device not in ("auto", "cpu", "cuda"):
        raise UsageError(f"With --ray, the device is auto, cpu or cuda, not {device}.")
    settings = {"RAY_USAGE_STATS_ENABLED": "0"}
    settings["RAY_BACKEND_LOG_LEVEL"] = os.environ.get("RAY_BACKEND_LOG_LEVEL", "fatal")
    if address == LOCAL:  # Despite its name, this is what keeps Ray to the loopback address everywhere.
        settings["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, settings))
        import ray

        stack.callback(ray.shutdown)
        try:
            _start(ray, address)
        except Exception as error:
            raise ZooError(f"Cannot use Ray at {address}: {brief(error)}.") from error
        yield Cluster.fitting(ray.cluster_resources(), workers, device)


def _start(ray: Any, address: str) -> None:
    quiet = {"log_to_driver": False, "logging_level": logging.ERROR}
    if address != LOCAL:
        ray.init(address, **quiet)
        return
    # Even with no dashboard and no reporting, Ray starts a statistics process, which asks the clouds'
    # metadata addresses where it runs. No setting prevents that.
    with patch("ray._private.node.Node.start_api_server"):
        ray.init(LOCAL, include_dashboard=False, **quiet)


@dataclass(frozen=True)
class Cluster:
    workers: int
    cores: float
    gpus: float
    """With `cores`, for each worker."""

    @classmethod
    def fitting(cls, resources: Mapping[str, float], workers: int | None, device: str) -> "Cluster":
        cores, gpus = int(resources.get("CPU", 0)), 0 if device == "cpu" else int(resources.get("GPU", 0))
        if device == "cuda" and not gpus:
            raise ZooError("Cannot use cuda: the Ray cluster has no GPU. Try --device cpu.")
        if not cores:
            raise ZooError("The Ray cluster has no CPU to give. Start its workers first.")
        workers = workers or gpus or max(cores // _CORES_EACH, min(cores, 2))
        return cls(workers, _share(cores, workers, _CORES_EACH), _share(gpus, workers, 1) if gpus else 0)

    def runner(self, load: Callable[[], "Detector"], identity: Mapping[str, Any]) -> Runner:
        """Each worker calls `load`, and must get the model that has this identity."""
        return lambda work, tasks: self._run(work, tasks, load, identity)

    def _run(
        self, work: Work, tasks: Iterable[Task], load: Callable[[], "Detector"], identity: Mapping[str, Any]
    ) -> Iterator[Outcome]:
        import ray.data

        waiting, size = iter(tasks), _GPU_BATCH if self.gpus else _CPU_BATCH
        rows = [{"tasks": pickle.dumps(batch)} for batch in iter(lambda: list(islice(waiting, size)), [])]
        if not rows:
            return
        _silence(ray.data.DataContext.get_current())
        workers = min(self.workers, len(rows))
        note(f"Labelling on {workers} Ray worker{'s' * (workers > 1)}.")
        results = ray.data.from_items(rows, override_num_blocks=len(rows)).map_batches(
            _Worker,
            fn_constructor_args=(work, load, identity, str(Path.cwd()), os.environ.get("ZOO_CONFIG")),
            batch_size=None,
            compute=ray.data.ActorPoolStrategy(size=workers),
            num_cpus=self.cores,
            num_gpus=self.gpus,
        )
        try:
            for batch in results.iter_batches(batch_size=None, prefetch_batches=0):
                for outcomes in map(pickle.loads, batch["outcomes"]):
                    if isinstance(outcomes, ZooError):
                        raise outcomes
                    yield from outcomes
        except ray.exceptions.RayError as error:
            cause = brief(getattr(error, "cause", None) or error)
            raise ZooError(f"Ray failed: {cause}. The same command goes on from here.") from error


class _Worker:
    """Ray starts it again if it dies, and gives its unfinished batches out again."""

    def __init__(
        self,
        work: Work,
        load: Callable[[], "Detector"],
        identity: Mapping[str, Any],
        folder: str,
        config: str | None,
    ) -> None:
        self._work, self._load, self._identity = work, load, identity
        self._detector: Detector | None = None
        with suppress(OSError):  # For relative paths, and the user's zoo.toml.
            os.chdir(folder)
        if config:
            os.environ["ZOO_CONFIG"] = config

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        tasks = [task for row in batch["tasks"] for task in pickle.loads(row)]
        outcomes: list[Outcome] | ZooError
        try:
            with self._attempt(tasks):
                outcomes = list(self._work.run(self._ready(), tasks))
        except ZooError as error:  # Raised here, it would reach the user inside a trace of Ray's.
            outcomes = error
        return {"outcomes": [pickle.dumps(outcomes)]}

    @contextmanager
    def _attempt(self, tasks: Sequence[Task]) -> Iterator[None]:
        """Ray would hand out for ever a batch that kills its worker, so a file counts the attempts."""
        if not (staging := self._work.staging).is_dir():
            raise ZooError(
                f"A Ray worker cannot see {staging.parents[1]}. Use storage that the machines share."
            )
        tally = staging / f"{tasks[0].item.file_name}.attempts"
        with tally.open("ab") as file:
            if file.tell() >= _ATTEMPTS:
                raise ZooError(
                    f"Ray's workers died {_ATTEMPTS} times on the batch that starts at {tasks[0].source}. "
                    "If they ran out of memory, try fewer --workers."
                )
            file.write(b".")
        yield
        tally.unlink(missing_ok=True)

    def _ready(self) -> "Detector":
        if self._detector is None:
            detector = self._load()
            if model_identity(detector) != self._identity:
                raise ZooError(f"A Ray worker has other weights for {detector.name} than this machine.")
            self._detector = detector
        return self._detector


def _share(total: int, workers: int, most: int) -> float:
    """Ray takes whole units, or a fraction of one."""
    if workers <= total:
        return min(total // workers, most)
    return (100 // math.ceil(workers / total)) / 100


def _silence(context: Any) -> None:
    context.enable_progress_bars = context.print_on_execution_start = False
    context.execution_options.verbose_progress = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
