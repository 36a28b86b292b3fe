"""Pickles that survive a change of layout.

An object is saved as the name of its record, a version and a dictionary of fields. So a pickle names only `blank`,
public classes and the user's own objects, and every internal class is free to move or be renamed.
"""

import os
import pickle
import sys
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, ClassVar, Self, TypeAlias

from ..errors import InputError
from .files import save

Fields: TypeAlias = dict[str, Any]

RECORDS: dict[str, type["Stored"]] = {}
_PUBLIC_NAMES: dict[type["Stored"], str] = {}
# (record, version) -> the fields of the next version. A pickle that has no version counts as version 0.
UPGRADES: dict[tuple[str, int], Callable[[Fields], Fields]] = {}


class Stored:
    """Subclass as `class Ledger(Stored, record="ledger", version=2)`. A record keeps its name for ever.

    To change its fields, raise the version and register the step with `upgrade` in `cvxmono.migration`.
    """

    _record: ClassVar[str]
    _version: ClassVar[int]

    def __init_subclass__(cls, record: str = "", version: int = 1, **others: Any) -> None:
        super().__init_subclass__(**others)
        if record:
            cls._record = record
            cls._version = version
            RECORDS[record] = cls

    def __reduce__(self) -> tuple[Any, ...]:
        kind = type(self)
        name = self._record if RECORDS[self._record] is kind else _PUBLIC_NAMES.get(kind, kind)
        return blank, (name, self._version), self.__getstate__()

    def __getstate__(self) -> Any:
        # A dataclass's other attributes are caches.
        names = [field.name for field in fields(self)] if is_dataclass(self) else vars(self)
        return self._version, {name: getattr(self, name) for name in names}

    def __setstate__(self, state: Any) -> None:
        version, saved = (0, state) if isinstance(state, dict) else state
        for step in range(version, self._version):
            saved = UPGRADES.get((self._record, step), dict)(saved)
        vars(self).update(saved)


class Saved:
    """Gives a model a safe way to write its pickle."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Pickle it to a file, which is replaced only once the new one is on the disk. `load` and `pickle` read it."""
        try:
            content = pickle.dumps(self)
        except (TypeError, AttributeError, pickle.PicklingError) as error:
            raise InputError(
                f"A model or a risk inside this {type(self).__name__} cannot be pickled: {error}. Define it at the top "
                "of a module, or give its predictions to a cvxmono.Referee, which holds no model."
            ) from error
        save(path, content)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a file that `save` wrote. A pickle can run any code, so load only files that you trust."""
        loaded = pickle.loads(Path(path).read_bytes())
        if not isinstance(loaded, cls):
            raise InputError(f"The file holds a {type(loaded).__name__}, not a {cls.__name__}.")
        return loaded


def blank(record: Any, version: int) -> Any:
    """An empty object for a pickle to fill. The format is checked before any state is read."""
    kind = RECORDS.get(record, record)
    if isinstance(kind, str) or version > kind._version:
        raise InputError(
            f"This file holds format {version!r} of {getattr(record, '__name__', record)!r}, "
            "which a later release of cvxmono wrote. Upgrade cvxmono to load it."
        )
    return object.__new__(kind)


def upgrade(record: str, version: int) -> Callable[[Callable[[Fields], Fields]], Callable[[Fields], Fields]]:
    """Register the step that takes a record's fields from `version` to the next."""
    return lambda step: UPGRADES.setdefault((record, version), step)


def publish(*modules: str) -> None:
    """Make pickles name each public class and function by the module that users import it from."""
    for module in map(sys.modules.__getitem__, modules):
        for member in filter(callable, map(vars(module).get, module.__all__)):
            if isinstance(member, type) and issubclass(member, Stored):
                # It is saved under a name, so it can keep the module in which `inspect` looks for its source.
                _PUBLIC_NAMES[member] = name = f"{module.__name__}.{member.__name__}"
                RECORDS[name] = member
            else:
                member.__module__ = module.__name__
