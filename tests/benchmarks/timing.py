"""Time a call in a child process, so that its peak memory is its own and a slow peer can be cut off."""

import multiprocessing
import resource
import sys
import time
import warnings
from dataclasses import dataclass
from typing import Any

PATIENCE = 40  # seconds for one call


@dataclass(frozen=True)
class Timing:
    """The best of several calls. `note` is "failed" or "cut off" when there is no result."""

    seconds: float
    megabytes: float = 0.0
    result: Any = None
    note: str = ""

    def __str__(self):
        if self.note:
            return f"> {PATIENCE} s" if self.note == "cut off" else self.note
        unit, scale = ("s", 1) if self.seconds >= 1 else ("ms", 1e3) if self.seconds >= 1e-3 else ("µs", 1e6)
        return f"{self.seconds * scale:.3g} {unit}"


def measure(work):
    """Call `work` again and again for two seconds, and three times if it is not slow.

    Memory is the first call's rise in resident size.
    """
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_run, args=(work, sender))
    child.start()
    sender.close()
    timing = receiver.recv() if receiver.poll(PATIENCE) else Timing(PATIENCE, note="cut off")
    child.kill()
    child.join()
    return timing


def in_turn(works, turns):
    """Measure each of some calls several times over, so that a spell of slowness cannot fall on one alone."""
    rounds = [[measure(work) for work in works] for _ in range(turns)]
    return [min(timings, key=lambda each: each.seconds) for timings in zip(*rounds, strict=True)]


def _run(work, sender):
    warnings.simplefilter("ignore")
    before, times = _peak_megabytes(), []
    while sum(times) < 2 or (len(times) < 3 and sum(times) < 8):
        start = time.perf_counter()
        try:
            result = work()
        except Exception:  # each peer fails in its own way
            return sender.send(Timing(float("inf"), note="failed"))
        times.append(time.perf_counter() - start)
        if len(times) == 1:
            megabytes = _peak_megabytes() - before
    sender.send(Timing(min(times), megabytes, result))


def _peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
