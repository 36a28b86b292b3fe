"""What the displays share: their axes, their colours, and text that shows as typed."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from ..errors import InputError
from ..papers.duals import Duals

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE = "#0072b2"
GREEN = "#009e73"
RED = "#d55e00"
GREY = "#8c8c8c"

# Without these, matplotlib reads the text between two dollar signs as a formula.
AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}

# More markers than this are too many for a vector image.
MANY = 1000

# These legend entries are shared by all the curves on one set of axes, so they stand once and last.
RUN_RISES, MEAN_RISES = "A single run rises", "The mean rises"

AXES = {"radius": "Radius", "l1": "Lasso penalty l1", "l2": "Ridge penalty l2"}

Entry = tuple[Any, str]


class Display(ABC):
    """A picture that holds its data, so that it can be drawn again on other axes.

    Attributes:
        ax_: The axes of the latest drawing.
        figure_: Their figure.
    """

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        if ax is None:
            try:
                import matplotlib.pyplot as plt
            except ImportError as error:
                raise ImportError("cvxmono's plots need matplotlib: pip install matplotlib") from error
            _, ax = plt.subplots(layout="constrained")
        if entries := self._draw(ax):
            _extend_legend(ax, entries, self._legend_options())
        self.ax_, self.figure_ = ax, ax.figure
        return self

    @abstractmethod
    def _draw(self, ax: "Axes") -> Sequence[Entry]:
        """Draw, and return the artists and names that belong in the legend."""

    def _legend_options(self) -> dict[str, Any]:
        return {}


def as_names(names: Iterable[Any] | None, count: int, stem: str = "") -> list[str]:
    """The caller's names as text, or numbered ones."""
    texts = [f"{stem}{index}" for index in range(count)] if names is None else list(map(str, names))
    if len(texts) != count:
        raise InputError(f"There are {len(texts)} names for {count} items.")
    return texts


def duals_of(decision: Any) -> Any:
    """The certificate of a decision of Algorithm 2, or such a certificate itself."""
    certificate = getattr(decision, "certificate", decision)
    if not isinstance(certificate, Duals):
        raise InputError('Only a decision that rule="ipm", or a rule over LossIPM, has judged has lambda and pi.')
    return certificate


def label_rows(ax: "Axes", sizes: Any) -> None:
    """Make the x axis one of row counts, logarithmic if they span orders of magnitude."""
    from matplotlib.ticker import LogLocator, MaxNLocator

    if min(sizes) > 0 and (span := max(sizes) / min(sizes)) >= 20:
        ax.set_xscale("log")
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 3) if span < 100 else (1,)))
        ax.xaxis.set_minor_formatter("")
    elif ax.get_xscale() == "linear":
        ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.set_xlabel("Rows seen")


def label_bars(ax: "Axes", names: Sequence[str]) -> None:
    """Name horizontal bars from the top down, and leave room above them for the legend."""
    ax.set_yticks(range(len(names)), names, **AS_TYPED)
    ax.set_ylim(len(names) - 0.4, -0.6)
    make_room(ax)


def make_room(ax: "Axes") -> None:
    """Extend the y axis upwards, so that a legend of two lines covers nothing."""
    scale = ax.yaxis.get_transform()
    bottom, top = scale.transform(ax.get_ylim())
    ax.set_ylim(*scale.inverted().transform([bottom, top + 0.2 * (top - bottom)]))


class _Line(NamedTuple):
    """Of a legend. One with no `handle` says what a kind of mark means. The caller's own names may be `formulas`."""

    handle: Any
    name: str
    formulas: bool


def _extend_legend(ax: "Axes", entries: Sequence[Entry], options: dict[str, Any]) -> None:
    """Add to what the legend holds and to the caller's labelled artists."""
    legend, lines = ax.get_legend(), _legend_lines(ax, entries)
    notes = legend.get_title().get_text().splitlines() if legend else []
    notes += [line.name for line in lines if line.handle is None]
    lines = [line for line in lines if line.handle is not None]
    if notes:
        options = {"title": "\n".join(dict.fromkeys(notes)), "title_fontsize": "small", "alignment": "left"} | options

    # The names go in afterwards, since a legend drops those that start with an underscore.
    legend = ax.legend([line.handle for line in lines], [" "] * len(lines), fontsize="small", **options)
    for text, line in zip(legend.texts, lines, strict=True):
        text.set(text=line.name, **({} if line.formulas else AS_TYPED))


def _legend_lines(ax: "Axes", entries: Sequence[Entry]) -> list[_Line]:
    """The old lines and the new. The keys to the rises stand once, at the end."""
    legend = ax.get_legend()
    shown = zip(legend.legend_handles, legend.texts, strict=True) if legend else ()
    lines = [_Line(handle, text.get_text(), text.get_parse_math()) for handle, text in shown]
    taken = {line.name for line in lines} | {name for _, name in entries}
    labelled = zip(*ax.get_legend_handles_labels(), strict=True)
    lines += [_Line(handle, name, formulas=True) for handle, name in labelled if name not in taken]
    lines += [_Line(handle, name, formulas=False) for handle, name in entries]
    keys = {line.name: line for line in lines if line.name in (RUN_RISES, MEAN_RISES)}
    return [line for line in lines if line.name not in keys] + list(keys.values())
