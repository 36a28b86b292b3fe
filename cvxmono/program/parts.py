"""Named parts: defining a loss or a ball is enough to make its name known."""

from typing import Any, ClassVar, Self

from ..errors import InputError


class Part:
    """A family of frozen dataclasses, each of which is found by the `name` in its class body.

    The member that is declared with `from_cvxpy=True` needs an expression, so no name alone can make one. It is
    the family's `in_cvxpy`, and is solved `through_cvxpy`.
    """

    name: ClassVar[str]
    registry: ClassVar[dict[str, type[Any]]]
    in_cvxpy: ClassVar[type[Any]]
    through_cvxpy: ClassVar[bool] = False

    def __init_subclass__(cls, from_cvxpy: bool = False) -> None:
        if Part in cls.__bases__:
            cls.registry = {}
        elif from_cvxpy:
            family = next(base for base in cls.__mro__ if Part in base.__bases__)
            cls.through_cvxpy = True
            family.in_cvxpy = cls  # type: ignore[attr-defined]
        elif "name" in vars(cls):
            cls.registry[cls.name] = cls

    def matches(self, other: object) -> bool:
        """Whether `other` may stand for this part when a certificate is checked."""
        return self == other

    @classmethod
    def named(cls, name: str) -> type[Self]:
        """The member of this family that goes by `name`."""
        if name not in cls.registry:
            raise InputError(f"Unknown {cls.__name__.lower()} {name!r}. Choose from {', '.join(sorted(cls.registry))}.")
        return cls.registry[name]
