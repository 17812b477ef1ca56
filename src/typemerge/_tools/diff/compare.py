"""Set arithmetic on rows. It runs in numpy, as there may be millions, and all of them may differ."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from typemerge._tools.diff.contents import Contents, Rows

Hashes: TypeAlias = NDArray[np.uint64]
Numbers: TypeAlias = NDArray[np.intp]

_ODD = np.uint64(0x9E3779B97F4A7C15)


def compare_rows(a: Rows, b: Rows) -> tuple[Rows, Rows, Rows, Rows]:
    """Take away the rows that have an equal on the other side, and pair the rest by name.

    The result is the two sides of those pairs, and then what is left of each.
    """
    if np.array_equal(np.sort(a["value"]), np.sort(b["value"])):
        return a[:0], b[:0], a[:0], b[:0]
    equal_a, equal_b = pair(a["value"], b["value"])
    a, b = np.delete(a, equal_a), np.delete(b, equal_b)
    named_a, named_b = pair(a["identity"], b["identity"])
    return a[named_a], b[named_b], np.delete(a, named_a), np.delete(b, named_b)


def compare_definitions(a: Contents, b: Contents) -> tuple[Rows, Rows, tuple[int, int]]:
    """Pairs of definitions that contradict each other, and how many declared types each PDB alone defines.

    A further definition is no contradiction. It comes with any type server that also serves objects not linked.
    """
    (names_a, rows_a), (names_b, rows_b) = a.tags(), b.tags()
    declared = np.intersect1d(names_a, names_b, assume_unique=True)
    rows_a, rows_b = (rows[np.isin(rows["identity"], declared)] for rows in (rows_a, rows_b))
    sides = (rows_a, rows_b), (rows_b, rows_a)
    own_a, own_b = (rows[~np.isin(rows["value"], other["value"])] for rows, other in sides)
    first_a, first_b = np.intersect1d(own_a["identity"], own_b["identity"], return_indices=True)[1:]
    alone_a, alone_b = (len(np.setdiff1d(rows["identity"], other["identity"])) for rows, other in sides)
    order = np.argsort(own_a["place"][first_a])
    return own_a[first_a[order]], own_b[first_b[order]], (alone_a, alone_b)


def pair(a: Hashes, b: Hashes) -> tuple[Numbers, Numbers]:
    """The n-th occurrence of a hash in `a` pairs with the n-th in `b`. The pairs come in the order of `a`."""
    in_a, in_b = np.intersect1d(_numbered(a), _numbered(b), assume_unique=True, return_indices=True)[1:]
    order = np.argsort(in_a)
    return in_a[order], in_b[order]


def _numbered(hashes: Hashes) -> Hashes:
    order = np.argsort(hashes, kind="stable")
    ordered = hashes[order]
    earlier = np.arange(len(hashes)) - np.searchsorted(ordered, ordered)
    numbered = np.empty_like(ordered)
    numbered[order] = ordered + earlier.astype(np.uint64) * _ODD
    return numbered
