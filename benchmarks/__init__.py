"""Comparisons with other ways to run PyTorch on XLA, and with JAX. README.md says how to run them."""
