import pytest

import zoo
from coco import average_precision


@pytest.mark.full
def test_owlvit_on_coco(owl, shared):
    folder = shared / "data/coco_val"
    default = average_precision(owl, folder)
    assert default >= 0.285
    assert default == pytest.approx(
        average_precision(zoo.load("owlvit-b32", precision="float32"), folder), abs=0.005
    )
