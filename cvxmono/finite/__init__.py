"""Learning over a finite class of hypotheses."""

__all__: list[str] = []
