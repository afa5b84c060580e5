"""The files that a visitor takes away, made when asked for and at the image's full size."""

from collections.abc import Callable
from pathlib import Path
from zipfile import ZipFile

from zoo.crops import named_crops
from zoo.detections import Detections
from zoo.drawing import picture_format
from zoo.label_maps import legend_path


def _write_json(found: Detections, path: Path) -> None:
    path.write_text(found.to_json() + "\n")


def _write_csv(found: Detections, path: Path) -> None:
    path.write_text(found.to_csv(), encoding="utf-8-sig")  # Excel needs the mark to read UTF-8.


def _write_crops(found: Detections, path: Path) -> None:
    with ZipFile(path, "w") as archive:
        for name, crop in named_crops(found):
            with archive.open(name, "w") as file:
                crop.save(file, picture_format(Path(name)), quality=95, compress_level=3)


def _write_label_map(found: Detections, path: Path) -> None:
    found.save_label_map(image := path.with_suffix(".png"))
    with ZipFile(path, "w") as archive:
        for part in (image, legend_path(image)):
            archive.write(part, part.name)
            part.unlink()


LABEL_MAP = "Label map"
DOWNLOADS: dict[str, tuple[str, Callable[[Detections, Path], None]]] = {
    "Picture": ("-found.jpg", Detections.save),
    "JSON": (".json", _write_json),
    "CSV": (".csv", _write_csv),
    "Crops": ("-crops.zip", _write_crops),
    LABEL_MAP: ("-map.zip", _write_label_map),
}
"""For each button, how the file's name ends and what writes it."""
