"""Many runs through joblib, with the same numbers on any workers, and the process left as it was."""

import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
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
    with _one_blas_thread(), _FILTERS.kept():
        results = Parallel(n_jobs, return_as="generator")(delayed(_run_one)(settings, job, *each) for each in arguments)
        return list(tqdm(results, total=total, unit="run", disable=not progress))


def _run_one(settings: dict[str, Any], job: Callable[..., Floats], *arguments: Any) -> Floats:
    # Sums round differently with more threads, and joblib's thread count depends on the number of workers.
    with _one_blas_thread(), _FILTERS.kept(), _pools("openmp").limit(limits=1), config_context(**settings):
        risks = job(*arguments)
    if not np.isfinite(risks).all():
        raise InputError("A model's risk is NaN or infinite. Check the targets, the predictions and the risk.")
    return risks


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """All threads share this limit. So one at a time sets it and puts it back, and the others leave it alone."""
    with ExitStack() as stack:
        if _BLAS.acquire(blocking=False):
            stack.callback(_BLAS.release)
            stack.enter_context(_pools("blas").limit(limits=1))
        yield


class _Filters:
    """scikit-learn's input checks swap the warning filters, and on several threads put them back out of turn."""

    def __init__(self) -> None:
        self._lock, self._runs = threading.Lock(), 0

    @contextmanager
    def kept(self) -> Iterator[None]:
        """If runs overlapped on several threads, the last to end puts back the filters that the first one found."""
        with self._lock:
            if not self._runs:
                self._found, self._threads = list(warnings.filters), set[int]()
            self._runs += 1
            self._threads.add(threading.get_ident())
        try:
            yield
        finally:
            with self._lock:
                self._runs -= 1
                if not self._runs and len(self._threads) > 1:
                    warnings.filters = self._found


@cache
def _pools(kind: str) -> ThreadpoolController:
    return ThreadpoolController().select(user_api=kind)


_BLAS, _FILTERS = threading.Lock(), _Filters()
