"""Named parts: defining a loss or a ball is enough to make its name known."""

from typing import Any, ClassVar, Self

from ..errors import InputError


class Part:
    """A family of frozen dataclasses, each of which is found by the `name` in its class body."""

    name: ClassVar[str]
    registry: ClassVar[dict[str, type[Any]]]

    def __init_subclass__(cls) -> None:
        if Part in cls.__bases__:
            cls.registry = {}
        elif "name" in vars(cls):
            cls.registry[cls.name] = cls

    @classmethod
    def named(cls, name: str) -> type[Self]:
        """The member of this family that goes by `name`."""
        if name not in cls.registry:
            raise InputError(f"Unknown {cls.__name__.lower()} {name!r}. Choose from {', '.join(sorted(cls.registry))}.")
        return cls.registry[name]
