"""COCO's true masks, and SAM 2.1 as transformers runs it."""

import numpy as np
from faster_coco_eval import COCO
from PIL import Image

SAM_REPO = "facebook/sam2.1-hiera-tiny"


def photos_with_masks(shared, count):
    """The first photos by id: each one's path, boxes and masks, without crowds."""
    folder = shared / "data/coco_val"
    truth = COCO(str(folder / "instances_masks.json"))
    for number in sorted(truth.imgs)[:count]:
        things = [thing for thing in truth.imgToAnns[number] if not thing["iscrowd"]]
        if things:
            boxes = [[x, y, x + width, y + height] for x, y, width, height in (t["bbox"] for t in things)]
            masks = np.array([truth.annToMask(thing) for thing in things], bool)
            yield folder / "images" / truth.imgs[number]["file_name"], boxes, masks


def mask_iou(first, second):
    first, second = np.asarray(first), np.asarray(second)
    return (first & second).sum(axis=(1, 2)) / (first | second).sum(axis=(1, 2))


class SamPeer:
    def __init__(self):
        from transformers import Sam2Model, Sam2Processor

        self.processor, self.network = (
            Sam2Processor.from_pretrained(SAM_REPO),
            Sam2Model.from_pretrained(SAM_REPO),
        )

    def __call__(self, path, boxes):
        import torch

        inputs = self.processor(
            images=Image.open(path).convert("RGB"), input_boxes=[boxes], return_tensors="pt"
        )
        with torch.inference_mode():
            logits = self.network(**inputs, multimask_output=False).pred_masks
        return self.processor.post_process_masks(logits, inputs["original_sizes"])[0][:, 0].numpy()
