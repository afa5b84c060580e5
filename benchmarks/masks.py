"""SAM 2.1's masks for COCO's true boxes beside transformers, and the memory that masks take."""

import time
from pathlib import Path

import numpy as np
from PIL import Image

import zoo
from mask_truth import SamPeer, mask_iou, photos_with_masks
from measuring import report
from processes import ZOO, peak_memory
from support import SHARED
from zoo import samples


def masks(scratch: Path) -> None:
    Image.open(samples.COFFEE).resize((4240, 2830)).save(large := scratch / "large.jpg")
    command = [*ZOO, "predict", large, "cup", "-m", "owlvit-b32", "--masks", "--threshold", 0, "--top", 20]
    for run in ("first", "later"):
        print(
            f"peak memory of 20 masks at 12 megapixels, {run} run: {peak_memory(command):.2f} GB", flush=True
        )
    if SHARED:
        beside_transformers(20)
    else:
        print("IoU and speed need ZOO_SHARED.")


def beside_transformers(count: int) -> None:
    """From file to masks at full size. The contenders take turns on each photo."""
    contenders = {"transformers": SamPeer()}
    for precision in ("auto", "float32"):
        sam = zoo.load("sam2-tiny", device="cpu", precision=precision)
        name = f"{sam.runtime}, {precision} ({sam.precision})"
        contenders[name] = lambda path, boxes, sam=sam: np.asarray(sam.mask(path, boxes).masks)
    seconds, ious = dict.fromkeys(contenders, 0.0), {name: [] for name in contenders}
    for run in contenders.values():
        run(samples.COFFEE, [[172, 18, 412, 295]])
    for path, boxes, truth in photos_with_masks(SHARED, count):
        for name, run in contenders.items():
            time.sleep(0.05)  # The other runtime's threads spin for a moment before they sleep.
            start = time.perf_counter()
            found = run(path, boxes)
            seconds[name] += (time.perf_counter() - start) / count
            ious[name] += mask_iou(found, truth).tolist()
    for name in contenders:
        print(f"{name}: mean IoU {np.mean(ious[name]):.4f} over {len(ious[name])} masks")
        if name != "transformers":
            report("  a photo", seconds[name], seconds["transformers"], "transformers")
