"""Checks that every rank of a job runs. `python -m torch.distributed.run -m tests.distributed NAME...` starts them."""
