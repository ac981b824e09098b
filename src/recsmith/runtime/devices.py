"""Which device a job runs on."""

from importlib.metadata import version
from importlib.util import find_spec

from recsmith.errors import SettingError
from recsmith.runtime.extras import require_extra


def resolve_device(name: str) -> str:
    """`auto` is a GPU if PyTorch is installed and finds one."""
    # Importing PyTorch takes seconds and hundreds of megabytes, which a CPU build is spared.
    if name == "cpu" or (name == "auto" and (not find_spec("torch") or "+cpu" in version("torch"))):
        return "cpu"
    require_extra("deep", f"The device {name}")
    import torch

    if name == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if (torch.device(name).index or 0) >= torch.cuda.device_count():
        raise SettingError(f"PyTorch finds no device {name}; use --device cpu.")
    return name
