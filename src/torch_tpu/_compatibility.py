"""The extension uses PyTorch's C++ internals, so loading it beside another release could crash the process."""

import json
from pathlib import Path

import torch


def require_matching_torch() -> None:
    built = json.loads(Path(__file__).with_name("built_against.json").read_text())
    # What follows "+" names the CPU or CUDA wheel of one release.
    release = str(torch.__version__).partition("+")[0]
    if release != built["version"].partition("+")[0] or torch.version.git_version != built["commit"]:
        raise ImportError(
            f"torch_tpu was built against torch {built['version']} ({built['commit'][:10]}), but torch "
            f"{torch.__version__} ({torch.version.git_version[:10]}) is installed. "
            "Install that release, or build torch_tpu again."
        )
