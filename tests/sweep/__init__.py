"""Compares the device with the CPU on every dense operator of PyTorch's OpInfo database.

    python -m tests.sweep                                  # everything
    python -m tests.sweep --ops 'conv|^softmax$' --modes float32 gradient --samples 5
    python -m tests.sweep --targets v5p:2x2x1 v6e:2x2      # libtpu also compiles each program
    python -m tests.sweep --write docs/operators.md

A case is one operator in one mode. CPU fallbacks are errors. `compare` says what counts as equal.

Every case that fails must be listed in a file of `known/`, of which each family of operators has its own:

    [[exception]]
    operators = ["linalg.eig"]        # OpInfo's full names
    modes = ["float32", "gradient"]   # "float32@libtpu" stands for compiling that mode's programs
    reason = "One sentence, which goes into docs/operators.md."
    match = "regular expression"      # optional: the failure's message must contain it
    tolerance = 1e-4                  # optional: the case must pass with this as rtol and atol

A listed case that passes fails the sweep, so the list cannot go stale.
"""
