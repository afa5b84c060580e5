"""What DATASET stands for in `zoo eval` and `zoo compare`: one data set, or subsets of OVDEval."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from zoo.data import Dataset, read_dataset
from zoo.errors import UsageError
from zoo.evaluate import ovdeval
from zoo.evaluate.running import Protocol
from zoo.notes import note


@dataclass(frozen=True)
class Suite:
    """No image has been opened."""

    name: str
    parts: Mapping[str, Dataset]
    is_benchmark: bool = False

    @property
    def caveat(self) -> str | None:
        """What a reader must know to understand its figures."""
        model = next((part.labelled_by for part in self.parts.values() if part.labelled_by), None)
        return model and (
            f"This data set is model-labelled, by {model}. Unless its labels were checked since, "
            "the figures measure agreement with that model, and not accuracy."
        )

    def with_own_metric(self, protocol: Protocol) -> Protocol:
        """Every subset of the benchmark has NMS-AP, unless another metric was asked for."""
        return replace(protocol, metric="nms-ap") if self.is_benchmark and not protocol.metric else protocol

    def prediction_files(self, path: Path) -> dict[str, Path]:
        """A benchmark's predictions are a folder, with a file for each subset."""
        if self.is_benchmark and (path.is_file() or path.suffix.lower() == ".json"):
            raise UsageError(
                f"{self.name} has subsets, so its predictions are a folder with a file for each, not {path}. "
                f"--split chooses one of {', '.join(self.parts)}."
            )
        is_folder = self.is_benchmark or path.is_dir()
        return {name: path / f"{name}.json" if is_folder else path for name in self.parts}


def read_suite(
    source: str, *, split: str | None = None, images: Path | None = None, coco: Path | None = None
) -> Suite:
    """`coco` is COCO's val2017, OVDEval's ninth subset, which its download does not include."""
    path = Path(source)
    if not path.exists() and source.casefold() in (ovdeval.REPO.casefold(), "ovdeval"):
        source, path = ovdeval.REPO, ovdeval.download(split)
    elif not ovdeval.is_in(path):
        if coco:
            raise UsageError(f"--coco adds a subset to OVDEval, and {source} does not hold that benchmark.")
        return _single(source, split, images)
    parts = ovdeval.read_subsets(path, split, images)
    if split is None and (absent := [name for name in ovdeval.SUBSETS[1:] if name not in parts]):
        note(f"The means leave out subsets that are not on disk: {', '.join(absent)}.")
    if coco:
        parts = {"coco": read_dataset(coco, prefer=("val",), open_images=False)} | parts
    return Suite(source, parts, len(parts) > 1 or split is None)


def _single(source: str, split: str | None, images: Path | None) -> Suite:
    dataset = read_dataset(source, split=split, images=images, prefer=("val", "test"), open_images=False)
    if dataset.split and split is None and len(dataset.splits) > 1:
        note(f"Using the split {dataset.split}. --split chooses among {', '.join(dataset.splits)}.")
    name = dataset.path.stem.lower()
    return Suite(source, {name: ovdeval.prompted(name, dataset)})
