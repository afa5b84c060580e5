"""GLIP on stand-in weights, against what its authors' code gave on the same."""

import argparse
import re

import numpy as np
import pytest
import torch
from PIL import Image

import zoo
import zoo.testing
from reference import standin
from reference_cases import REFERENCE, assert_matches_case, cases, image_of
from support import cli, records
from zoo.catalogue import Catalogue
from zoo.resolving import resolve
from zoo_glip import weights
from zoo_glip.dyhead import misread
from zoo_glip.stages import TextStage

CASES = cases("glip-t")
COFFEE = image_of(CASES[0])
# It is resized to 1333 x 67, so a pass costs a tenth of a photo's.
STRIP = Image.open(COFFEE).resize((400, 20))


def case_name(case):
    return case["name"]


def network_of(name, path):
    return weights.load(resolve(Catalogue(), name, path)).requires_grad_(False)


def authors_tensors(path):
    return torch.load(path, mmap=True)["model"]


def assert_finds_something(detector, image, queries=("cup", "red saucer")):
    found = detector.predict(image, queries, threshold=0, top=5)
    assert len(found) and set(found.labels) <= set(queries)
    assert (found.boxes >= 0).all() and (found.boxes <= image.size * 2).all()
    return found


@pytest.fixture(scope="module", params=["torch", "openvino"])
def glip(request, published):
    return zoo.load(
        "glip-t", weights=published("glip-t"), runtime=request.param, device="cpu", precision="float32"
    )


@pytest.fixture(scope="module")
def tiny(published):
    return network_of("glip-t", published("glip-t"))


@pytest.fixture(scope="module")
def without_fusion(published, tmp_path_factory):
    """The layout of GLIP-T (A): of each round only the dynamic block is left."""
    tensors = {}
    for name, tensor in authors_tensors(published("glip-t")).items():
        if not (match := re.search(r"tower\.(\d+)", name)):
            tensors[name] = tensor
        elif int(match[1]) % 3 == 2:
            tensors[name.replace(match[0], f"tower.{int(match[1]) // 3}")] = tensor
    assert len(tensors) == 542
    path = tmp_path_factory.mktemp("glip-t-a") / "standin.pth"
    torch.save({"model": tensors}, path)
    yield path
    path.unlink()


def test_each_step_matches_the_probe(tiny):
    probe = np.load(REFERENCE / "glip-t/probe.npz")

    def check(name, values):
        sampled = values[0, ::8, ::2, ::2] if values.ndim == 4 else values[0, :, ::8]
        np.testing.assert_allclose(sampled, probe[name], rtol=0, atol=2e-4, err_msg=name)

    maps = tiny.swin(standin.noise("input", probe["input_shape"].tolist(), 0, 1, 0))
    check("swin_stride8", maps[0])
    check("swin_stride32", maps[2])
    levels = tiny.pyramid(maps)
    check("fpn_p3", levels[0])
    check("fpn_p7", levels[4])
    (text,) = TextStage(tiny)(torch.tensor(probe["input_ids"]).long())
    check("text", text)
    fused, _ = tiny.exchanges[0](levels, text)
    check("fuse0_p3", fused[0])
    check("dyconv0_p4", tiny.blocks[0](fused)[1])
    for exchange, block in zip(tiny.exchanges, tiny.blocks, strict=True):
        levels, text = exchange(levels, text)
        levels = block(levels)
    check("tower_p3", levels[0])
    check("tower_text", text)
    for name, values in zip(
        ("box_deltas", "centerness", "token_logits"), tiny.head(levels, text), strict=True
    ):
        np.testing.assert_allclose(values.squeeze(), probe[name], rtol=0, atol=2e-4, err_msg=name)


def test_the_coarser_level_reads_offsets_as_the_authors_kernel_does(tiny):
    coarser = standin.noise("coarse", [2, 256, 5, 7], 0, 1, 0)
    offsets, logits = standin.noise("offsets", [2, 27, 9, 13], 0, 1, 0).split([18, 9], dim=1)
    output = tiny.blocks[0].coarser.conv(
        coarser, misread(offsets, coarser), misread(logits.sigmoid(), coarser)
    )
    expected = np.load(REFERENCE / "glip-t/probe.npz")["deform_coarser"]
    np.testing.assert_allclose(output[:, ::8], expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("case", CASES, ids=case_name)
def test_the_authors_cases(glip, case):
    if "labels" in case:
        found = glip.predict(image_of(case), case["labels"], raw=True)
    else:
        found = glip.ground(image_of(case), case["caption"], phrases=case["phrases"], raw=True)
    assert_matches_case(found.to_dict()["detections"], case)
    assert len(found) == 100


@pytest.mark.parametrize("size", [(5000, 1), (1, 5000), (40, 1), (3, 130)])
def test_thin_images(glip, size):
    assert_finds_something(glip, STRIP.resize(size))


@pytest.mark.full
def test_one_pixel(glip):
    assert_finds_something(glip, STRIP.resize((1, 1)))


def test_a_list_longer_than_one_prompt(glip):
    queries = [f"thing number {number}" for number in range(90)]
    found = glip.predict(STRIP.resize((400, 8)), queries, threshold=0)
    assert set(found.labels) == set(queries)


def test_text_that_cannot_be_used_is_refused(glip):
    with pytest.raises(zoo.QueryError, match="limit of 254"):
        glip.predict(STRIP, "red " * 255)
    with pytest.raises(zoo.QueryError, match="leaves nothing"):
        glip.predict(STRIP, "(cup)", raw=True)


def test_what_published_files_hold_besides_loads_without_a_note(published, tmp_path, caplog):
    tensors = authors_tensors(published("glip-t")) | {
        "module.language_backbone.body.model.pooler.dense.weight": torch.zeros(768, 768),
        "module.language_backbone.body.model.pooler.dense.bias": torch.zeros(768),
        "module.rpn.resizer.fc.weight": torch.zeros(256, 768),
        "module.rpn.head.cls_logits.weight": torch.zeros(365, 256, 1, 1),
        "module.rpn.head.cls_logits.bias": torch.zeros(365),
    }
    path, bias = tmp_path / "published.pth", "module.rpn.head.bias0"
    torch.save({"model": tensors, "model_ema": {bias: torch.ones(1)}, "args": argparse.Namespace()}, path)
    assert network_of("glip-t", path).head.bias == tensors[bias]
    assert not caplog.text
    path.unlink()


@pytest.mark.parametrize("name", ["glip-t-a", "glip-l"])
def test_another_variants_checkpoint_is_refused(published, name):
    with pytest.raises(zoo.WeightsError, match=f"does not fit {name}"):
        network_of(name, published("glip-t"))


def test_without_fusion_the_text_moves_scores_but_no_box(without_fusion, tiny, caplog):
    network = network_of("glip-t-a", without_fusion)
    assert not caplog.text
    torch.testing.assert_close(network.blocks.state_dict(), tiny.blocks.state_dict())

    detector = zoo.load("glip-t-a", weights=without_fusion, runtime="torch", precision="float32")
    cup = assert_finds_something(detector, STRIP, ["cup"])
    dog = detector.predict(STRIP, "dog", threshold=0)
    assert not np.allclose(cup.scores, dog.scores[:5])
    assert (cup.boxes[:, None] == dog.boxes).all(axis=2).any()


@pytest.mark.full
def test_without_fusion_both_runtimes_agree(without_fusion, caplog):
    expected, converted = (
        assert_finds_something(
            zoo.load("glip-t-a", weights=without_fusion, runtime=runtime, precision="float32"), STRIP
        )
        for runtime in ("torch", "openvino")
    )
    assert "did not convert" not in caplog.text
    np.testing.assert_allclose(converted.scores, expected.scores, rtol=0, atol=1e-4)
    np.testing.assert_allclose(converted.boxes, expected.boxes, rtol=0, atol=0.02)


@pytest.mark.full
def test_the_large_model_loads_strictly_and_runs(published, caplog):
    detector = zoo.load("glip-l", weights=published("glip-l"), runtime="torch", precision="float32")
    assert not caplog.text
    assert_finds_something(detector, STRIP)


@pytest.mark.full
@pytest.mark.parametrize("runtime", ["torch", "openvino"])
@pytest.mark.parametrize("case", [case for case in CASES if "labels" in case], ids=case_name)
def test_the_command_line(published, runtime, case):
    options = ["--weights", published("glip-t"), "--raw", "--precision", "float32", "--runtime", runtime]
    result = cli("predict", image_of(case), *case["labels"], "-m", "glip-t", *options, "--json")
    (record,) = records(result)
    assert_matches_case(record["detections"], case)
    assert "did not convert" not in result.stderr


@pytest.mark.full
def test_conformance(published):
    zoo.testing.check("glip-t", weights=published("glip-t"), trained=False)
