"""Where each format keeps its files, and writing them into a workspace."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any, ClassVar

from zoo.data.writing.coco import Images, coco_text, extend_coco
from zoo.data.writing.voc import MOST_MASKS, voc_labelmap, voc_masks, voc_xml
from zoo.data.writing.yolo import yolo_lines, yolo_settings
from zoo.errors import UsageError
from zoo.labelling.listings import update_listing
from zoo.labelling.workspace import Contents, Item, Workspace


@dataclass(frozen=True, kw_only=True)
class Layout:
    names: ClassVar[tuple[str, ...]]
    """Of what it puts in the output folder."""

    classes: Sequence[str]
    model: str
    has_splits: bool
    has_masks: bool

    def image_folder(self, split: str) -> str:
        return f"images/{split}".rstrip("/")

    def write(self, workspace: Workspace, contents: Contents) -> None:
        raise NotImplementedError

    @property
    def description(self) -> str:
        return f"Model-labelled by {self.model}, with zoo label"

    @property
    def splits(self) -> tuple[str, ...]:
        return ("train", "val") if self.has_splits else ("",)

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.classes)}


class Coco(Layout):
    names = ("images", "instances.json", "instances_train.json", "instances_val.json")

    def write(self, workspace: Workspace, contents: Contents) -> None:
        info = {"description": self.description, "model_labelled": True, "model": self.model}
        for split in self.splits:
            name = f"instances_{split}.json" if split else "instances.json"
            if not workspace.write(name, coco_text(_images(contents, split), self.classes, info)):
                new = [one for one in contents if one.is_new and one.split == split]
                # An image that was moved to the other split by hand is gone from this one only.
                gone = [one for one in contents.gone if one.rpartition("/")[0] == self.image_folder(split)]
                update_listing(workspace, name, new, gone, self._extend)

    def _extend(self, content: dict[str, Any], new: list[Item]) -> None:
        extend_coco(content, _images(new, new[0].split), self.classes)


class Yolo(Layout):
    names = ("images", "labels", "data.yaml")

    def write(self, workspace: Workspace, contents: Contents) -> None:
        def label_file(image: str) -> str:
            return str(PurePosixPath("labels", *image.split("/")[1:]).with_suffix(".txt"))

        for image in contents.gone:
            workspace.remove(label_file(image))
        for item in contents:
            workspace.write(label_file(item.image), yolo_lines(item.record, self.numbers).encode())
        # Ultralytics insists on both, so a set without splits names its one folder twice.
        folders = {name: self.image_folder(name if self.has_splits else "") for name in ("train", "val")}
        for folder in folders.values():
            (workspace.folder / folder).mkdir(parents=True, exist_ok=True)
        workspace.write("data.yaml", [yolo_settings(self.classes, folders, self.description)])


@dataclass(frozen=True, kw_only=True)
class Voc(Layout):
    names = (
        "JPEGImages",
        "Annotations",
        "ImageSets",
        "SegmentationClass",
        "SegmentationObject",
        "labelmap.txt",
    )

    def __post_init__(self) -> None:
        if self.has_masks and len(self.classes) > MOST_MASKS:
            raise UsageError(f"VOC's masks hold {MOST_MASKS} classes at most. Use --format coco.")

    def image_folder(self, split: str) -> str:
        return "JPEGImages"

    def write(self, workspace: Workspace, contents: Contents) -> None:
        def files(image: str) -> list[str]:
            stem, kinds = PurePosixPath(image).stem, ("Class", "Object") if self.has_masks else ()
            return [f"Annotations/{stem}.xml", *(f"Segmentation{kind}/{stem}.png" for kind in kinds)]

        for name in (name for image in contents.gone for name in files(image)):
            workspace.remove(name)
        for item in contents:
            xml = voc_xml(item.record, item.file_name, self.description)
            masks = voc_masks(item.record, self.numbers) if self.has_masks else ()
            for name, content in zip(files(item.image), [xml, *masks], strict=True):
                workspace.write(name, content)
        for task in ("Main", "Segmentation") if self.has_masks else ("Main",):
            for split in self.splits:
                stems = (f"{PurePosixPath(item.image).stem}\n" for item in contents if item.split == split)
                workspace.write(f"ImageSets/{task}/{split or 'train'}.txt", stems)
        workspace.write("labelmap.txt", [voc_labelmap(self.classes)])


LAYOUTS: dict[str, type[Layout]] = {"coco": Coco, "yolo": Yolo, "voc": Voc}


def _images(items: Contents | list[Item], split: str) -> Images:
    return lambda: ((item.listing, item.record) for item in items if item.split == split)
