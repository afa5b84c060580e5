from torch import Tensor, nn
from transformers import DetrForObjectDetection

from zoo.nn import Normalize, example_pixels, load_network
from zoo.plugin import Checkpoint, Processing, Stage


class ImageStage(nn.Module):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        processing = Processing.of(checkpoint)
        self.normalize = Normalize(processing.mean, processing.std)
        self.network = load_network(DetrForObjectDetection, checkpoint)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.network(self.normalize(pixels))
        return outputs.pred_boxes, outputs.logits.softmax(dim=-1)


def build(checkpoint: Checkpoint) -> dict[str, Stage]:
    # The examples differ in height and width, so the converted graph takes any size.
    return {"image": Stage(ImageStage(checkpoint), [[example_pixels(200, 300)], [example_pixels(290, 170)]])}
