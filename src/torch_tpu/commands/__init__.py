"""Each command of `torch-tpu` is one module.

A command's module has `add_arguments(parser)` and `run(arguments)`. `run` returns the exit status, or None for 0, and
raises `argparse.ArgumentTypeError` to refuse bad input in one line.
"""

# This maps each command to its module and its line in the help.
COMMANDS = {
    "plan": ("torch_tpu.commands.plan", "say whether a script fits a slice, with no TPU"),
    "explain": ("torch_tpu.commands.explain", "list a script's compiles, reads, fallbacks and large transfers"),
    "memory": ("torch_tpu.commands.memory", "write a timeline of a script's live tensors"),
    "profile": ("torch_tpu.commands.profile", "run a script under torch.profiler"),
    "compare": ("torch_tpu.commands.compare", "name a script's first op that differs from the CPU"),
    "nans": ("torch_tpu.commands.nans", "name a script's first op that makes a NaN"),
    "doctor": ("torch_tpu.commands.doctor", "check this machine's chips, plugins and settings"),
    "cache": ("torch_tpu.commands.cache", "list or clear the disk cache"),
    "warm": ("torch_tpu.commands.warm", "compile every bucket of a script's requests into the disk cache"),
    "bench": ("torch_tpu.bench", "time workloads on devices"),
    "topology": ("torch_tpu.commands.topology", "show how a mesh of ranks lies on a slice"),
}
