"""GLIP's pieces that need no checkpoint."""

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer
from torchvision.ops import deform_conv2d

from reference_cases import REFERENCE, cases
from zoo_glip.decoding import Cells, authors_selection, decode_boxes
from zoo_glip.deformable import DeformableConvolution
from zoo_glip.prompt import Prompt, cleaned

SHAPES = [(40, 40), (20, 20), (10, 10), (5, 5), (3, 3)]


@pytest.fixture(scope="module")
def tokenizer(needs_hub):
    return Tokenizer.from_pretrained("google-bert/bert-base-uncased")


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("size", [(7, 10), (1, 1), (1, 6)])
def test_the_cpu_convolution_equals_torchvisions(stride, size):
    torch.manual_seed(0)
    layer, level = DeformableConvolution(8, stride), torch.randn(2, 8, *size)
    output_size = [-(-length // stride) for length in size]
    offsets, masks = 2 * torch.randn(2, 18, *output_size), torch.rand(2, 9, *output_size)
    offsets[:, :4].round_()  # Exactly on a cell, or on the border.
    expected = deform_conv2d(level, offsets, layer.weight, layer.bias, stride, 1, mask=masks)
    torch.testing.assert_close(layer(level, offsets, masks), expected)


@pytest.mark.parametrize("case", cases("glip-t"), ids=lambda case: case["name"])
def test_each_phrase_owns_the_authors_tokens(case, tokenizer):
    if "labels" in case:
        prompt = Prompt.of_labels([cleaned(label) for label in case["labels"]], tokenizer)
    else:
        prompt = Prompt.of_caption(case["caption"], case["spans"], tokenizer)
    assert prompt.ids[0].tolist() == tokenizer.encode(case["prompt"]).ids
    assert [np.flatnonzero(column).tolist() for column in prompt.shares.T] == case["label_tokens"]
    np.testing.assert_allclose(prompt.shares.sum(axis=0), 1, rtol=1e-6)


def test_a_full_stop_does_not_split_a_label(tokenizer):
    prompt = Prompt.of_labels(["St. Bernard", "cat"], tokenizer)
    assert [np.flatnonzero(column).tolist() for column in prompt.shares.T] == [[1, 2, 3], [5]]


def test_the_authors_clean_up():
    assert cleaned("bow_(weapon)") == "bow "
    assert cleaned("a (b) c (d) e") == "a e"


def test_post_processing_gives_all_the_probes_detections():
    probe = np.load(REFERENCE / "glip-t/probe.npz")
    shapes, size = probe["level_sizes"].tolist(), tuple(probe["input_shape"][:1:-1].tolist())
    centerness, tokens = (
        torch.tensor(probe[key]).sigmoid().numpy() for key in ("centerness", "token_logits")
    )
    shares = probe["label_tokens"].T / probe["label_tokens"].sum(axis=1)
    cells = Cells(
        decode_boxes(probe["box_deltas"], shapes), centerness[:, None], tokens @ shares, shapes, size, size
    )
    found = authors_selection(cells.candidates()).best_first()
    assert found.phrases.tolist() == probe["det_labels"].tolist()
    np.testing.assert_allclose(found.scores, probe["det_scores"], rtol=0, atol=1e-5)
    np.testing.assert_allclose(found.boxes, probe["det_boxes"], rtol=0, atol=1e-3)


def select(probabilities, *, heap=0):
    """Among small boxes that lie apart, except for the first `heap`, which are one and the same."""
    count = sum(rows * columns for rows, columns in SHAPES)
    corners = np.indices((50, 50), np.float32).reshape(2, -1).T[:count] * 6
    corners[:heap] = 0
    padded = np.zeros((count, 1), np.float32)
    padded[: len(probabilities), 0] = probabilities
    boxes = np.hstack([corners, corners + 3])
    return authors_selection(
        Cells(boxes, np.ones_like(padded), padded, SHAPES, (320, 320), (640, 640)).candidates()
    )


def test_the_probability_is_cut_before_the_square_root():
    assert select([0.04, 0.06]).rows.tolist() == [1]
    assert len(select([0.04])) == 0


def test_ties_with_the_hundredth_stay():
    assert len(select([0.9] * 99 + [0.5] * 4 + [0.4] * 9)) == 103


def test_a_level_gives_a_thousand_pairs_at_most():
    first_level = [0.9] * 1000 + [0.8] * 600
    assert select([*first_level, 0.1], heap=1000).rows.tolist() == [0, 1600]
