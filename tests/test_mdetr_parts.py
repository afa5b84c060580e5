"""MDETR's pieces that need no weights."""

import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

from zoo import WeightsError
from zoo.errors import ConfigError
from zoo.nn.transformer import EncoderLayer
from zoo.resampling import resize_bilinear
from zoo_mdetr.answers import ANSWER_COUNTS, best_answer, read_vocabulary
from zoo_mdetr.backbones import make_backbone
from zoo_mdetr.captions import assign_spans

SIZES = st.tuples(st.integers(1, 40), st.integers(1, 40))


def made_up_vocabulary():
    """Listed backwards, since only the numbers may count."""
    return {
        f"answer_{kind}": {f"{kind} {index}": index for index in reversed(range(count))}
        for kind, count in ANSWER_COUNTS.items()
    }


@given(SIZES, st.lists(SIZES, min_size=1, max_size=2))
def test_resizing_equals_pytorch(start, sizes):
    values = np.random.default_rng(0).standard_normal((2, *start), np.float32)
    expected = torch.from_numpy(values)[None]
    for size in sizes:
        expected = functional.interpolate(expected, size[::-1], mode="bilinear")
    np.testing.assert_allclose(resize_bilinear(values, *sizes), expected[0], atol=1e-4)


@torch.no_grad()
def test_the_encoder_layer_equals_pytorch_with_padding():
    torch.manual_seed(0)
    theirs, ours = nn.TransformerEncoderLayer(32, 4, 48, dropout=0, batch_first=True), EncoderLayer(32, 4, 48)
    ours.load_state_dict(theirs.state_dict())
    tokens, real = torch.randn(2, 7, 32), torch.arange(7) < torch.tensor([[7], [4]])
    found = ours(tokens, torch.zeros_like(tokens), real[:, None, None])
    torch.testing.assert_close(found, theirs(tokens, src_key_padding_mask=~real))


def test_efficientnet_b5_has_the_published_stages():
    with torch.device("meta"):
        backbone, widths = make_backbone("efficientnet_b5")
    assert (backbone.conv_stem.out_channels, widths) == (48, [40, 64, 176, 512])
    assert [len(stage) for stage in backbone.blocks] == [3, 5, 5, 7, 7, 9, 3]
    assert {module.eps for module in backbone.modules() if hasattr(module, "eps")} == {1e-5}


def test_an_unknown_backbone_is_refused():
    with pytest.raises(ConfigError, match=r"'resnet18'.*resnet101"):
        make_backbone("resnet18")


def test_boxes_go_to_the_phrase_that_they_point_at():
    # <s> a cup on a sa ucer </s>, and a position past the end.
    offsets = [(0, 0), (0, 1), (2, 5), (6, 8), (9, 10), (11, 13), (13, 17), (0, 0)]
    pointers = np.array(
        [
            [0.0, 0.4, 0.5, 0.0, 0.0, 0.1, 0.0, 0.0, 0.0],
            [0.0, 0.0, 0.1, 0.0, 0.3, 0.3, 0.3, 0.0, 0.0],
            [0.3, 0.0, 0.0, 0.0, 0.0, 0.0, 0.05, 0.3, 0.35],
        ]
    )
    chosen, meant = assign_spans(pointers, offsets, [(0, 5), (9, 17)])
    assert (chosen.tolist(), meant.tolist()) == ([0, 1, 1], [True, True, True])
    chosen, meant = assign_spans(pointers, offsets, [(11, 17)])
    assert (chosen.tolist(), meant.tolist()) == ([0, 0, 0], [False, True, True])


def test_a_box_points_at_the_last_word_of_the_longest_caption():
    offsets = [(0, 0), *((n, n + 1) for n in range(254)), (0, 0)]
    chosen, meant = assign_spans(np.eye(255)[-1:], offsets, [(0, 1), (253, 254)])
    assert (chosen.tolist(), meant.tolist()) == ([1], [True])


def test_the_likeliest_type_answers(tmp_path):
    (path := tmp_path / "answers.json").write_text(json.dumps(made_up_vocabulary()))
    heads = [np.eye(count)[2] * (0.5 if kind == "rel" else 1) for kind, count in ANSWER_COUNTS.items()]
    types = np.array([0.1, 0.3, 0.4, 0.1, 0.1])
    assert best_answer([types, *heads], read_vocabulary(path)) == ("rel 2", pytest.approx(0.2))


def with_objects(table):
    return json.dumps(made_up_vocabulary() | {"answer_obj": table}).encode()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"answer_obj": {"no"', "not valid JSON"),
        (b"\xff\xfe\xfd", "not valid JSON"),
        (b"[]", "no table 'answer_obj'"),
        (with_objects(["no", "yes", "unknown"]), "no table 'answer_obj'"),
        (with_objects({"no": 0, "yes": 1}), "has 2 answers, and the model has 3"),
        (with_objects({"no": 0, "yes": 1, "unknown": 1}), "from 0 to 2"),
        (with_objects({"no": 0, "yes": 1, "unknown": [2]}), "from 0 to 2"),
    ],
    ids=["cut short", "binary", "a list", "a list of answers", "too few", "a repeated index", "no index"],
)
def test_a_damaged_vocabulary_is_refused(tmp_path, content, cause):
    (path := tmp_path / "answers.json").write_bytes(content)
    with pytest.raises(WeightsError, match=cause) as raised:
        read_vocabulary(path)
    assert str(path) in str(raised.value)
