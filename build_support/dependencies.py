"""The extension loads only beside the release of torch that it was built with, so the package requires that one."""

from importlib.metadata import version


def dynamic_metadata(settings: object, project: object) -> dict[str, list[str]]:
    # What follows "+" names the CPU or CUDA wheel of one release.
    return {"dependencies": [f"torch=={version('torch').partition('+')[0]}", "tqdm", "xla-cpu-pjrt==0.0.1"]}


def dynamic_wheel(settings: object) -> dict[str, bool]:
    return {"dependencies": True}
