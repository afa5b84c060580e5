"""OWL-ViT beside plain exports of transformers' whole network, with its processor before and after."""

import os
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from PIL import Image
from transformers import AutoModelForZeroShotObjectDetection, AutoProcessor

import zoo
from measuring import QUERIES, medians, owl_precision, photos, report
from support import OWL_REPO
from zoo.runtimes.ov import openvino

_INPUTS = "input_ids", "pixel_values", "attention_mask"


class _Whole(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.network = AutoModelForZeroShotObjectDetection.from_pretrained(OWL_REPO)

    def forward(
        self, ids: torch.Tensor, pixels: torch.Tensor, mask: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        outputs = self.network(input_ids=ids, pixel_values=pixels, attention_mask=mask)
        return outputs.logits, outputs.pred_boxes


def owlvit(scratch: Path) -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    try:
        import onnxruntime
    except ImportError:
        print('skipped: it needs `pip install -e ".[benchmarks]"`')
        return
    processor, paths = AutoProcessor.from_pretrained(OWL_REPO), photos(13, scratch)
    example = processor(images=Image.open(paths[0]).convert("RGB"), text=[QUERIES], return_tensors="pt")
    whole, inputs, file = _Whole().eval(), tuple(example[name] for name in _INPUTS), scratch / "owl.onnx"
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(whole, inputs, file, input_names=_INPUTS, verbose=False)
    session, graph = onnxruntime.InferenceSession(file), openvino.Core().compile_model(file, "CPU")

    def around(network: Callable[[dict[str, Any]], Any], path: Path) -> Any:
        image = Image.open(path).convert("RGB")
        given = processor(images=image, text=[QUERIES], return_tensors="pt")
        logits, boxes = map(torch.from_numpy, network({name: given[name].numpy() for name in _INPUTS}))
        outputs = SimpleNamespace(logits=logits, pred_boxes=boxes)
        return processor.post_process_grounded_object_detection(outputs, target_sizes=[image.size[::-1]])

    detector, precision = (
        zoo.load("owlvit-b32", precision=owl_precision()),
        graph.get_property("INFERENCE_PRECISION_HINT").get_type_name(),
    )
    peers = {
        f"OpenVINO, {precision}": partial(around, lambda arrays: graph(arrays).to_tuple()),
        "ONNX Runtime, f32": partial(around, partial(session.run, None)),
    }
    times = medians({"zoo": lambda path: detector.predict(path, QUERIES), **peers}, paths)
    for name in peers:
        report("an unseen photo, 5 queries", times["zoo"], times[name], name)
