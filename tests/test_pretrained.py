"""Loading a checkpoint in transformers' format."""

from huggingface_hub.utils import are_progress_bars_disabled, disable_progress_bars, enable_progress_bars
from transformers import OwlViTForObjectDetection

from zoo.catalogue import Catalogue
from zoo.nn import load_network
from zoo.obtaining import obtain


def test_loading_is_silent_and_leaves_the_hubs_progress_bars_off(needs_hub, capfd):
    disable_progress_bars()
    try:
        load_network(OwlViTForObjectDetection, obtain(Catalogue()["owlvit-b32"]))
        assert are_progress_bars_disabled()
    finally:
        enable_progress_bars()
    assert capfd.readouterr().err == ""
