"""Finds the rows of a batch that repeat an earlier export, or each other, where no ID says so.

For independent rows, the share of a batch that matches earlier rows is about the share of earlier rows that have a
twin. A batch far above that overlaps an old export.
"""

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.special import gammaincinv
from scipy.stats import hypergeom

from ..tables.arrays import Floats, Indices, Mask
from .marks import Keys, Marks, uniform

FALSE_OVERLAP = 1e-9  # for Fisher's test. Twins come in pairs, so the true level is far higher than this
FEWEST_REPEATS = 5  # fewer could not pass that test
NEIGHBOURS = 41  # rows, over which the share that came again is measured
CLEAR_SHARE = 0.85  # of those, from which they tell where a row is from
RARE_MATCH = 0.01  # the chance of an accidental match, below which a lone row that matches is a repeat
FRESH_LABELS = 0.1  # the share of returning features that must have another label for the labels to be new draws
COMMONEST_LABELS = 20
COUNT_LEVEL = 1e-4  # of the limits on a Poisson count's mean, of which a false find must break about three
FEWEST_COPIES = 20  # fewer could not pass that test


def repeated_rows(contents: Keys, labels: Keys, earlier: Marks, eligible: Mask) -> Mask:
    """Which rows came before.

    Args:
        contents: A mark of each row, which is that of its features plus `labels`, that of its label.
        earlier: The marks of the earlier rows.
        eligible: The rows that may be repeats.
    """
    none = np.zeros(len(contents), bool)
    # Sorted keys are found several times sooner, and most batches have no match.
    if np.count_nonzero(earlier.counts(np.sort(contents[eligible]))) < FEWEST_REPEATS:
        return none
    matched = eligible & (earlier.counts(contents) > 0)
    if not _beyond_chance(int(matched.sum()), int(eligible.sum()), earlier):
        return none
    if _has_fresh_labels(contents[eligible], labels[eligible], earlier):
        return none
    repeated = none.copy()
    repeated[eligible] = _located(contents[eligible], earlier)
    return repeated


def has_copies(contents: Keys, labels: Keys) -> bool:
    """Whether rows stand several times in a way that independent draws cannot, as when a table is stacked on itself.

    Each distinct row is drawn about a Poisson number of times. So, whatever their shares, the mean number m(k) of those
    that are drawn k times has `m(k)^2 <= (k + 1) / k * m(k - 1) * m(k + 1)`.
    """
    ordered = np.sort(contents)
    if np.count_nonzero(ordered[1:] == ordered[:-1]) < FEWEST_COPIES:
        return False
    drawn = np.append(np.bincount(np.unique(ordered, return_counts=True)[1]), 0)
    times = 2 + np.flatnonzero(drawn[2:])
    least = gammaincinv(drawn[times], COUNT_LEVEL)
    most_below = gammaincinv(drawn[times - 1] + 1, 1 - COUNT_LEVEL)
    most_above = gammaincinv(drawn[times + 1] + 1, 1 - COUNT_LEVEL)
    too_even = np.any(least**2 > (times + 1) / times * most_below * most_above)
    return bool(too_even) and not _labels_vary(contents - labels, labels)


def chance_of_unlike(keys: Keys) -> float:
    """That two of these, drawn at random, differ."""
    shares = np.unique(keys, return_counts=True)[1] / len(keys)
    return 1 - float(np.sum(shares**2))


def skipped_notice(rows: int) -> str:
    """For rows that repeat an earlier export."""
    return f"Skipped {rows:,} rows that repeat earlier ones: training rows are no fresh evidence."


def copies_notice(rows: int) -> str:
    """For rows that repeat others of their batch."""
    return f"{rows:,} rows repeat others of their batch. They are kept, but only the first copy of a row is evidence."


def _labels_vary(features: Keys, labels: Keys) -> bool:
    """Whether rows with the same features differ in their labels, as a subject's new outcomes do and copies do not."""
    order = np.argsort(features, kind="stable")
    twins = features[order[1:]] == features[order[:-1]]
    unlike = labels[order[1:]] != labels[order[:-1]]
    return bool(unlike[twins].mean() > FRESH_LABELS * chance_of_unlike(labels))


def _beyond_chance(matches: int, rows: int, earlier: Marks) -> bool:
    """Whether so many matches are far more than the twins among a sample of earlier rows, a small one first."""
    first, held = earlier.runs[0].start, len(earlier)
    for size in min(max(rows, 100), held), min(max(50 * rows, 5000), held):
        offsets = np.arange(held) if size == held else (uniform(np.arange(size)) * held).astype(np.intp)
        twins = np.count_nonzero(earlier.counts(earlier.at(first + offsets)) > 1)
        if matches / rows <= twins / size:
            return False
    return bool(hypergeom.sf(matches - 1, rows + size, matches + twins, rows) < FALSE_OVERLAP)


def _has_fresh_labels(contents: Keys, labels: Keys, earlier: Marks) -> bool:
    """Whether the same subjects come back with new outcomes. An old export would bring their old labels."""
    _, firsts, counts = np.unique(contents - labels, return_index=True, return_counts=True)
    lone = firsts[counts == 1]
    features, same = (contents - labels)[lone], earlier.find(contents[lone])
    kinds, frequencies = np.unique(labels, return_counts=True)
    latest = same
    for label in kinds[np.argsort(-frequencies)[:COMMONEST_LABELS]]:
        latest = np.maximum(latest, earlier.find(features + label))
    return bool(np.count_nonzero(latest > same) > FRESH_LABELS * np.count_nonzero(latest >= 0))


def _located(contents: Keys, earlier: Marks) -> Mask:
    """The repeats in an overlap. A row with no twin is one if it matches, and others follow their neighbours."""
    held = np.concatenate([run.keys for run in earlier.runs])
    keys, member, counts = np.unique(held, return_inverse=True, return_counts=True)
    # Rounded up from a quarter: to skip a fresh row costs less than to count a training row.
    repeats = np.floor(np.bincount(member, _chance_of_return(held, counts[member], contents)) + 0.75)

    places = np.searchsorted(keys, contents).clip(max=len(keys) - 1)
    matched = keys[places] == contents
    order = _likeliest_first(contents, matched, telling=~matched | (counts[places] == 1))
    return matched & (_occurrences(contents, order) < repeats[places])


def _chance_of_return(held: Keys, copies: Indices, contents: Keys) -> Floats:
    """For each earlier row, of which there are so many `copies`, the chance that the batch brings it if it matches."""
    lone = copies == 1
    matching = _share_around(np.isin(held, contents), lone)
    # A lone row also matches a fresh one by chance, about as often as lone rows have become twins so far.
    fresh_rows = max(len(contents) - matching.sum(), 0)
    twins_per_lone = np.count_nonzero(copies == 2) / max(int(lone.sum()), 1)
    by_chance = min(twins_per_lone * fresh_rows / len(held), 0.5)
    shares = (matching - by_chance) / (1 - by_chance)
    if by_chance <= RARE_MATCH:
        return np.where(lone, 1.0, shares)
    return np.where(lone, shares > by_chance / 2, shares)


def _likeliest_first(contents: Keys, matched: Mask, telling: Mask) -> Indices:
    """An order that sorts the rows, and puts first among equal ones those whose neighbours are nearly all repeats."""
    share = _share_around(matched, telling)
    # In a shuffled batch the neighbours say nothing, and chance must decide or the kept rows would be bunched.
    rank = np.select([share > CLEAR_SHARE, share < 1 - CLEAR_SHARE], [0, 2], default=1)
    return np.lexsort((uniform(np.arange(len(contents))), rank, contents))


def _share_around(flags: Mask, telling: Mask) -> Floats:
    """For each row, the share of the flags among the nearest rows that tell; 1 if none does."""
    if not telling.any():
        return np.ones(len(flags))
    shares = uniform_filter1d(flags[telling].astype(float), NEIGHBOURS, mode="mirror")
    return shares[(telling.cumsum() - 1).clip(0)]


def _occurrences(keys: Keys, order: Indices) -> Indices:
    """For each key, how many equal ones come before it in an order that sorts them."""
    ordered = keys[order]
    occurrences = np.empty(len(keys), np.intp)
    occurrences[order] = np.arange(len(keys)) - np.searchsorted(ordered, ordered)
    return occurrences
