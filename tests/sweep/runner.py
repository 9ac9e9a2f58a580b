"""Keeps a worker going through crashes and hangs."""

import multiprocessing
import os
import tempfile

from .cases import Outcome

CASE_SECONDS = 600


def start_worker(selection, skipped, programs, connection):
    # Samples of one operator would share padded programs, and leave the static ones untested.
    os.environ.setdefault("TORCH_TPU_BUCKETING", "0")
    os.environ["TORCH_TPU_CACHE_DIR"] = ""
    if selection.allow_fallback:
        os.environ.pop("TORCH_TPU_FALLBACK", None)
    else:
        os.environ["TORCH_TPU_FALLBACK"] = "error"
    if selection.targets:
        os.environ["TORCH_TPU_DUMP"] = programs
    # The backend reads its settings when torch is imported.
    from .worker import work

    work(selection, skipped, programs, connection)


def outcomes_of(selection):
    context = multiprocessing.get_context("spawn")
    begun = 0
    while True:
        receiver, sender = context.Pipe(duplex=False)
        with tempfile.TemporaryDirectory() as programs, receiver:
            worker = context.Process(target=start_worker, args=(selection, begun, programs, sender), daemon=True)
            worker.start()
            sender.close()
            case = None
            try:
                while receiver.poll(CASE_SECONDS):
                    message = receiver.recv()
                    if message is None:
                        return
                    if isinstance(message, Outcome):
                        yield message
                    else:
                        case, begun = message, begun + 1
                failure = f"no answer in {CASE_SECONDS} s"
            except EOFError:
                worker.join()
                failure = f"the process died with status {worker.exitcode}"
            finally:
                worker.kill()
                worker.join()
        if case is None:
            raise RuntimeError(f"the sweep could not start: {failure}")
        yield Outcome(*case, failure)
