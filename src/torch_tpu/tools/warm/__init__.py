"""Compiles every bucket of a script's requests, for `torch-tpu warm`."""
