"""What transformers itself makes of an image file and some labels."""

import numpy as np
import torch
from PIL import Image
from transformers import AutoModelForZeroShotObjectDetection, AutoProcessor

from zoo.boxes import clip


class Peer:
    def __init__(self, network, processor):
        self.network, self.processor = network, processor

    @classmethod
    def from_hub(cls, repo):
        network = AutoModelForZeroShotObjectDetection.from_pretrained(repo).eval()
        return cls(network, AutoProcessor.from_pretrained(repo, backend="pil"))

    def __call__(self, path, labels):
        """Boxes clipped to the image, scores and labels, best first."""
        image = Image.open(path).convert("RGB")
        inputs = self.processor(images=image, text=[labels], return_tensors="pt")
        with torch.no_grad():
            outputs = self.network(**inputs)
        result = self.processor.post_process_grounded_object_detection(
            outputs, threshold=-1, target_sizes=[image.size[::-1]]
        )[0]
        if "grounding-dino" in self.network.config.model_type:
            rows, scores, numbers = self._pool_tokens(outputs.logits[0], inputs["input_ids"][0], len(labels))
            boxes = result["boxes"][rows]
        else:
            boxes, scores, numbers = result["boxes"], result["scores"], result["labels"]
        order = np.argsort(-scores.numpy(), kind="stable")
        return (
            clip(boxes.numpy()[order], image.size),
            scores.numpy()[order],
            [labels[n] for n in numbers[order]],
        )

    def _pool_tokens(self, logits, ids, count):
        """Transformers' own labels are merged and partial, so its logits are pooled the authors' way."""
        stops = (ids == self.processor.tokenizer.convert_tokens_to_ids(".")).nonzero()[:, 0].tolist()
        spans = zip([0, *stops], stops, strict=False)
        pooled = torch.stack(
            [logits[:, start + 1 : end].sigmoid().mean(dim=1) for start, end in spans], dim=1
        )
        best = pooled.flatten().topk(min(300, pooled.numel()))
        return best.indices // count, best.values, best.indices % count


def assert_same_detections(found, expected, *, score=1e-4, box=0.05):
    """Each detection has a twin on the other side. Near-equal scores may change places."""
    boxes, scores, labels = expected
    assert len(found) == len(labels) > 0
    twins = (
        (np.array(found.labels)[:, None] == np.array(labels))
        & (np.abs(found.scores[:, None] - scores) <= score)
        & (np.abs(found.boxes[:, None] - boxes).max(axis=2) <= box)
    )
    assert twins.any(axis=1).all(), f"{(~twins.any(axis=1)).sum()} of {len(found)} detections differ"
    assert twins.any(axis=0).all()
