"""Time a call in a child process, so that its peak memory is its own and a slow peer can be cut off."""

import multiprocessing
import resource
import sys
import time
import warnings
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

PATIENCE = 15  # seconds for one call
REPEAT = 0.6  # seconds, for which a quick call is repeated
SLOW = 2.5  # seconds, from which one call is enough


@dataclass(frozen=True)
class Timing:
    """The best of several calls. `note` is "failed" or "cut off" when there is no result."""

    seconds: float
    megabytes: float = 0.0
    result: Any = None
    note: str = ""

    def __str__(self):
        if self.note:
            return f"> {self.seconds:.2g} s" if self.note == "cut off" else self.note
        unit, scale = ("s", 1) if self.seconds >= 1 else ("ms", 1e3) if self.seconds >= 1e-3 else ("µs", 1e6)
        return f"{self.seconds * scale:.3g} {unit}"


def measure(work, patience=PATIENCE, once=False):
    """Call `work` again and again for a while, and at least twice if it is not slow.

    Memory is the first call's rise in resident size.
    """
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_run, args=(work, sender, once))
    child.start()
    sender.close()
    timing = Timing(patience, note="cut off")
    # The child reports after each call, and hangs up after the last.
    with suppress(EOFError):
        while receiver.poll(patience):
            timing = receiver.recv()
    child.kill()
    child.join()
    return timing


def in_turn(works, turns):
    """Measure each of some calls several times over, so that a spell of slowness cannot fall on one alone."""
    rounds = [[measure(work) for work in works] for _ in range(turns)]
    return [min(timings, key=lambda each: each.seconds) for timings in zip(*rounds, strict=True)]


def _run(work, sender, once):
    warnings.simplefilter("ignore")
    before, times = _peak_megabytes(), []
    while not times or (not once and sum(times) < (REPEAT if len(times) > 1 else SLOW)):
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
