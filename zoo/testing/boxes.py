"""Checks that boxes are `[x0, y0, x1, y1]` in the image's pixels."""

import numpy as np
from PIL import Image

from zoo import samples
from zoo.boxes import iou
from zoo.detector import Detector
from zoo.errors import QueryError
from zoo.sources import Source
from zoo.testing.subject import SHAPES, Example, NotApplicable, Subject, photo, require

_EXAMPLES = (
    Example(samples.COFFEE, "cup", (172, 18, 412, 295)),
    Example(samples.ASTRONAUT, "person", (20, 15, 368, 512)),
)
_WANTED = "Give [x0, y0, x1, y1] in pixels of the image passed in; zoo.plugin.corners converts to that."


def conventions(subject: Subject) -> None:
    reaches = []
    for size in (SHAPES[0], SHAPES[1], (SHAPES[0][0] * 3, SHAPES[0][1] * 3)):
        boxes = subject.run(photo(size)).boxes
        if not len(boxes):
            raise NotApplicable("the model gave no boxes for the sample photo")
        require(np.abs(boxes).max() > 3, f"The boxes are normalised, from 0 to 1. {_WANTED}")
        require(
            (boxes[:, 2:] >= boxes[:, :2]).all(),
            f"Some boxes end before they start, as if they held a width and a height. {_WANTED}",
        )
        reach = ((boxes[:, :2] + boxes[:, 2:]) / 2).max(axis=0)
        short = int(np.argmin(size))
        # A model that pads to a square also overshoots the short side, but it covers the long one too.
        require(
            reach[short] <= 1.1 * size[short] or reach[1 - short] > 1.1 * size[short],
            f"In a {size[0]} x {size[1]} image the boxes' centres reach x={reach[0]:.0f}, y={reach[1]:.0f}: "
            f"the axes are swapped. Sizes are (width, height). {_WANTED}",
        )
        reaches.append(reach)
    require(
        (reaches[2] > 1.7 * reaches[0]).all(),
        f"The boxes do not grow with the image, as if they were in the network's own pixels. {_WANTED}",
    )


def location(subject: Subject) -> None:
    """A known object, moved off the diagonal of a wide image, is found where it is."""
    if not subject.trained:
        raise NotApplicable("the weights are not trained")
    detector = Detector(subject.model)
    for example in [subject.example] if subject.example else _EXAMPLES:
        image = Source.of(example.image).picture().image
        shift = image.width * 2 // 3
        canvas = Image.new("RGB", (image.width + shift, image.height), "grey")
        canvas.paste(image, (shift, 0))
        # Other queries around it show a mix-up of columns.
        alone = subject.fixed or not detector.entry.family.gives_confidence
        queries = [example.query] if alone else ["airplane", example.query, "zebra", "yacht"]
        try:
            found = detector.predict(canvas, queries, threshold=0, top=1)
        except QueryError:
            if subject.example:
                raise
            continue
        expected = np.add([example.box], [shift, 0, shift, 0])
        require(
            found.labels == [example.query] and iou(found.boxes, expected).max() > 0.5,
            f"With the example moved {shift} pixels to the right, the best answer should be "
            f"{example.query!r} near {expected[0].tolist()}, but is {list(found)}. "
            f"Are the axes swapped, the boxes given by their size, or the score columns out of order? "
            f"{_WANTED}",
        )
        return
    raise NotApplicable("it has no class for a cup or a person, so pass example=")
