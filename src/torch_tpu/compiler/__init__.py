"""The `torch.compile` backend."""

# First, since its import runs `dynamo.install`, which must not be half imported then.
import torch._dynamo  # noqa: F401
