"""Many runs through joblib, with the same numbers on any workers, and the process left as it was."""

import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from sklearn import config_context, get_config
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from ..data.tables.arrays import Floats
from ..errors import InputError


def run_all(
    job: Callable[..., Floats], arguments: Iterable[tuple[Any, ...]], total: int, n_jobs: int | None, progress: bool
) -> list[Floats]:
    """Call `job` on each tuple of arguments, under the caller's scikit-learn settings, and keep the order."""
    # scikit-learn's own Parallel would carry the settings, but it swaps the warning filters, which threads share.
    settings = get_config()
    _pools.cache_clear()  # Libraries may have been loaded since the last call.
    with _SHARED.held():
        results = Parallel(n_jobs, return_as="generator")(delayed(_run_one)(settings, job, *each) for each in arguments)
        return list(tqdm(results, total=total, unit="run", disable=not progress))


def _run_one(settings: dict[str, Any], job: Callable[..., Floats], *arguments: Any) -> Floats:
    # Sums round differently with more threads, and joblib's thread count depends on the number of workers.
    # Some libraries keep a limit for each thread, which each run therefore sets for itself.
    with _SHARED.held(), _pools("blas", "openmp").limit(limits=1), config_context(**settings):
        risks = job(*arguments)
    if not np.isfinite(risks).all():
        raise InputError("A model's risk is NaN or infinite. Check the targets, the predictions and the risk.")
    return risks


class _Shared:
    """What all threads share. The first run to start limits BLAS, and the last to end puts everything back."""

    def __init__(self) -> None:
        self._lock, self._runs = threading.Lock(), 0

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if not self._runs:
                # Only the thread that set the limit may lift it, and the first run may end before the others.
                self._keeper, self._limit = ThreadPoolExecutor(1), ExitStack()
                self._keeper.submit(lambda: self._limit.enter_context(_pools("blas").limit(limits=1))).result()
                self._filters, self._threads = list(warnings.filters), set[int]()
            self._runs += 1
            self._threads.add(threading.get_ident())
        try:
            yield
        finally:
            with self._lock:
                self._runs -= 1
                if not self._runs:
                    self._release()

    def _release(self) -> None:
        with self._keeper:
            self._keeper.submit(self._limit.close).result()
        # scikit-learn's input checks swap the warning filters, and on several threads put them back out of turn.
        if len(self._threads) > 1:
            warnings.filters = self._filters


@cache
def _pools(*kinds: str) -> ThreadpoolController:
    return ThreadpoolController().select(user_api=list(kinds))


_SHARED = _Shared()
