"""Opens pickles of earlier formats. Nothing else knows their class names or their fields."""

import sys
from types import ModuleType

from . import first_streams, papers, programs, tables


def install() -> None:
    """Let `pickle` find each old name. A module that is gone gets a stand-in that holds only those names."""
    for moved in papers.MOVED, programs.MOVED, first_streams.MOVED, tables.MOVED:
        for old, members in moved.items():
            module = sys.modules.setdefault(f"cvxmono.{old}", ModuleType(f"cvxmono.{old}"))
            sys.modules.setdefault(parent := module.__name__.rpartition(".")[0], ModuleType(parent))
            vars(module).update(members if isinstance(members, dict) else {each.__name__: each for each in members})
