"""A Dask cluster on loopback, and tables in blocks of chosen lengths."""

from contextlib import contextmanager
from itertools import pairwise
from tempfile import TemporaryDirectory

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster


@contextmanager
def two_workers(**settings):
    """A client of two processes with one thread each."""
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    settings |= {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": scheduler}
    with (
        TemporaryDirectory() as folder,
        LocalCluster(n_workers=2, threads_per_worker=1, local_directory=folder, **settings) as cluster,
        Client(cluster) as client,
    ):
        client.run(_import)
        yield client


def in_blocks(values, cuts=(0, 0.001, 0.3, 0.3, 0.7, 1), hold=np.asarray, known=False):
    """A Dask array that is cut at these shares of its rows. By default a block is empty, and no length is known."""
    parts = [values[start:end] for start, end in pairwise(round(cut * len(values)) for cut in cuts)]
    shapes = [(len(part) if known else np.nan, *part.shape[1:]) for part in parts]
    blocks = [
        da.from_delayed(dask.delayed(hold)(part), shape, values.dtype)
        for part, shape in zip(parts, shapes, strict=True)
    ]
    return da.concatenate(blocks, allow_unknown_chunksizes=True)


def _import():
    import cvxmono  # noqa: F401
