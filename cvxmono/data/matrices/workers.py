"""How a function reaches blocks of rows: on the Dask cluster that is in use, or else on Dask's local scheduler."""

import io
import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from .matrix import Design
from .table import Table

PARCEL = 2**22  # bytes that go to the scheduler at once, well below the size at which Dask warns of a large graph


@dataclass(eq=False)
class Workers:
    """Without a cluster a block is a recipe, and is made again for each pass: keeping it would hold all of X here.

    Attributes:
        passes: How many times the client has waited for the workers.
        sent: The bytes of the functions and per-row values that went to them.
        received: The bytes of their results.
        watch: Is called after each pass.
    """

    passes: int = 0
    sent: int = 0
    received: int = 0
    watch: Callable[[], object] = field(default=tuple)

    @staticmethod
    def in_use() -> "Workers":
        """Those that `dask.compute` would use."""
        from dask import config
        from dask.base import get_scheduler

        if (distributed := sys.modules.get("distributed")) is None:
            return Workers()
        client = config.get("scheduler", None)
        if not isinstance(client, distributed.Client):
            try:
                client = distributed.get_client()
            except ValueError:
                return Workers()
        return Cluster(client=client) if get_scheduler() == client.get else Workers()

    @property
    def threads(self) -> int:
        from dask.system import CPU_COUNT

        return CPU_COUNT

    def start(self, recipes: Sequence[Any]) -> list[Any]:
        """Handles on the results of delayed objects."""
        return list(recipes)

    def map(self, function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
        """Handles on the results of a function, whose arguments may hold handles."""
        from dask import delayed

        return [delayed(function, pure=False)(*each) for each in zip(*arguments, strict=True)]

    def gather(self, handles: Sequence[Any]) -> list[Any]:
        """Wait for results, and bring them here."""
        results = self._results(handles)
        self.passes, self.received = self.passes + 1, self.received + size_of(results)
        self.watch()
        return results

    @contextmanager
    def stopping(self) -> Iterator[list[Any]]:
        """A list for handles whose work is to stop if the block is left by an error or by Ctrl-C."""
        yield []

    def _results(self, handles: Sequence[Any]) -> list[Any]:
        from dask import compute

        return list(compute(*handles))


@dataclass(eq=False)
class Cluster(Workers):
    """A handle is a future. Dask keeps its result, spills it to disk, and makes it again if its worker is lost."""

    client: Any = None

    @property
    def threads(self) -> int:
        return sum(self.client.nthreads().values())

    def start(self, recipes: Sequence[Any]) -> list[Any]:
        return self.client.compute(list(recipes))

    def map(self, function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
        if size_of(arguments) <= PARCEL:
            return self.client.map(function, *arguments, pure=False)
        return [
            self.client.submit(function, *map(self._sent, each), pure=False) for each in zip(*arguments, strict=True)
        ]

    def _sent(self, value: Any) -> Any:
        """A large array as tasks that each hold a parcel of it. Scattered values would be lost with their worker."""
        if not isinstance(value, np.ndarray | bytes) or size_of(value) <= PARCEL / 4:
            return value
        whole = pickle.dumps(value)
        parcels = [
            self.client.submit(bytes, whole[at : at + PARCEL], pure=False) for at in range(0, len(whole), PARCEL)
        ]
        return self.client.submit(_unpacked, parcels, pure=False)

    @contextmanager
    def stopping(self) -> Iterator[list[Any]]:
        handles: list[Any] = []
        try:
            yield handles
        except BaseException:
            # The traceback would keep them alive. Cancelling would also reach blocks that the caller has persisted.
            for handle in handles:
                handle.release()
            raise

    def _results(self, handles: Sequence[Any]) -> list[Any]:
        return self.client.gather(list(handles), direct=self.client.direct_to_workers)


def size_of(values: Any) -> int:
    """The bytes that arrays, or lists of them, take."""
    from dask.sizeof import sizeof

    return sum(map(size_of, values)) if isinstance(values, list | tuple) else sizeof(values)


def packed(function: Callable[..., Any]) -> bytes:
    """A function with NumPy's present handling of errors. Tables and designs go without their rows and their caches."""
    import cloudpickle

    class Packer(cloudpickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, Table):
                return _outline, (value.shape, value.entries, value.is_sparse)
            if isinstance(value, Design):
                return type(value), tuple(getattr(value, each.name) for each in fields(value))
            return super().reducer_override(value)

    Packer(buffer := io.BytesIO()).dump((function, np.geterr()))
    return buffer.getvalue()


def call(package: bytes, *arguments: Any) -> Any:
    """Call a packed function."""
    function, errors = pickle.loads(package)
    with np.errstate(**errors):
        return function(*arguments)


def _unpacked(parcels: list[bytes]) -> Any:
    return pickle.loads(b"".join(parcels))


def _outline(shape: tuple[int, int], entries: int, is_sparse: bool) -> Table:
    table = Table.__new__(Table)
    table.shape = shape
    table.entries = entries
    table.is_sparse = is_sparse
    return table
