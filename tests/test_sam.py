"""SAM 2.1 with its real weights."""

import numpy as np
import pytest
from PIL import ExifTags, Image
from pycocotools import mask as coco_mask

import zoo
import zoo.testing
from mask_truth import SamPeer, mask_iou, photos_with_masks
from support import assert_one_line_error, cli, records
from zoo import samples
from zoo.precision import agrees_on_samples

BOXES = [[325, 66, 425, 327], [75, 70, 482, 390]]


@pytest.fixture(scope="module")
def sam(needs_hub):
    return zoo.load("sam2-tiny")


@pytest.fixture(scope="module")
def peer(needs_hub):
    return SamPeer()


@pytest.fixture(scope="module")
def expected(peer):
    return peer(samples.COFFEE, BOXES)


def test_masks_equal_transformers(sam, expected):
    assert mask_iou(sam.mask(samples.COFFEE, BOXES).masks, expected).min() > 0.97


def test_a_large_turned_photo(sam, expected, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    large = Image.open(samples.COFFEE).resize((3600, 2400)).transpose(Image.Transpose.ROTATE_90)
    large.save(tmp_path / "turned.jpg", exif=exif, quality=95)
    masks = sam.mask(tmp_path / "turned.jpg", np.multiply(BOXES, 6)).masks
    assert mask_iou(np.asarray(masks)[:, 3::6, 3::6], expected).min() > 0.9


def test_a_detector_gets_real_masks_without_pytorch(sam, owl, expected):
    command = ["predict", samples.COFFEE, "saucer", "-m", "owlvit-b32", "--masks", "--top", 1]
    result = cli(*command, "--json", python=["-X", "importtime"])
    (record,) = records(result)
    mask = coco_mask.decode([record["detections"][0]["mask"]])[..., 0].astype(bool)
    assert record["mask_model"] == "sam2-tiny" and mask_iou([mask], expected[1:]) > 0.8
    assert sam.runtime == "torch" or " torch\n" not in result.stderr


def test_it_refuses_to_predict_before_any_download(tmp_path):
    for queries in (["cup"], []):
        result = cli(
            "predict", samples.COFFEE, *queries, "-m", "sam2-tiny", HF_HUB_CACHE=tmp_path, HF_HUB_OFFLINE=1
        )
        assert_one_line_error(result, 2, "finds nothing by itself")


@pytest.mark.full
def test_mean_iou_on_coco_is_that_of_transformers(sam, peer, shared):
    ours, theirs = [], []
    for path, boxes, truth in photos_with_masks(shared, 8):
        ours += mask_iou(sam.mask(path, boxes).masks, truth).tolist()
        theirs += mask_iou(peer(path, boxes), truth).tolist()
    assert np.mean(theirs) > 0.7 and np.mean(ours) == pytest.approx(np.mean(theirs), abs=0.01)


@pytest.mark.full
def test_conformance(needs_hub):
    assert zoo.testing.check("sam2-tiny")["masks"] == "passed"


@pytest.mark.full
def test_a_converted_folder_gives_the_same_masks(sam, expected, tmp_path):
    assert cli("convert", "sam2-tiny", "--out", tmp_path / "sam").returncode == 0
    folder = zoo.load(tmp_path / "sam", runtime="torch", precision="float32")
    assert mask_iou(folder.mask(samples.COFFEE, BOXES).masks, expected).min() > 0.99
    assert agrees_on_samples(lambda: sam, lambda: folder)
