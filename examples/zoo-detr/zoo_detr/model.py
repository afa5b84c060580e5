from collections.abc import Sequence

from PIL import Image
from transformers import DetrForObjectDetection

from zoo.nn import load_image_processor, load_network
from zoo.plugin import Candidates, Checkpoint, Model, Runtime, corners


class Detr(Model):
    def __init__(self, checkpoint: Checkpoint, runtime: Runtime) -> None:
        super().__init__(checkpoint, runtime)
        self.processor = load_image_processor(checkpoint)
        self.network = runtime.place(load_network(DetrForObjectDetection, checkpoint))
        untrained = checkpoint.entry.options.get("untrained", ())
        names = {n: name for n, name in self.network.config.id2label.items() if n not in untrained}
        self.columns, self.classes = list(names), list(names.values())

    def detect(self, image: Image.Image, phrases: Sequence[str]) -> Candidates:
        inputs = self.processor(images=image, return_tensors="pt").to(self.runtime.device)
        outputs = self.network(**inputs)
        scores = outputs.logits[0].softmax(dim=-1)[:, self.columns]
        return Candidates(corners(outputs.pred_boxes[0], image.size), scores)
