"""The pretrained parts that a new model starts from."""

from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor

from zoo import hub
from zoo.errors import WeightsError, brief

_FILE = "model.safetensors"


def pretrained_tensors(source: str, revision: str | None = None) -> dict[str, Tensor]:
    """Those of a safetensors file or a Hub repo."""
    path = Path(source).expanduser()
    if not path.is_file() and path.suffix != ".safetensors":
        path = hub.obtain(source, revision, ((_FILE,),)) / _FILE
    try:
        return load_file(path)
    except Exception as error:
        raise WeightsError(f"Cannot read {path} as safetensors: {brief(error)}.") from error
