"""Which of a grid's patches a budget goes on."""

import numpy as np


def along_curve(coords: np.ndarray, side: int) -> np.ndarray:
    """The patches' order along Hilbert's curve, on which every stretch is a compact area."""
    x, y = (coords // side).T
    place = np.zeros(len(coords), np.int64)
    for bit in reversed(range(int(max(x.max(), y.max())).bit_length())):
        half = 1 << bit
        right, lower = x >> bit, y >> bit
        place = 4 * place + (3 * right ^ lower)
        x, y = x % half, y % half
        mirrored = (right == 1) & (lower == 0)
        x, y = np.where(mirrored, half - 1 - x, x), np.where(mirrored, half - 1 - y, y)
        x, y = np.where(lower, x, y), np.where(lower, y, x)
    return np.argsort(place)


def bisecting(count: int) -> np.ndarray:
    """0 to `count` - 1, so that every start of it is evenly spaced: 0, 1/2, 1/4, 3/4..."""
    fractions = np.zeros(1)
    while len(fractions) < count:
        fractions = np.concatenate([fractions, fractions + 0.5 / len(fractions)])
    places = (fractions * count).astype(int)
    return places[np.sort(np.unique(places, return_index=True)[1])]


def evenly_spaced(coords: np.ndarray, side: int, budget: int | None) -> np.ndarray:
    """At most `budget` of the grid's `coords`, in their order. A larger budget keeps them all."""
    if budget is None or budget >= len(coords):
        return coords
    return coords[np.sort(along_curve(coords, side)[bisecting(len(coords))[:budget]])]


def not_among(coords: np.ndarray, others: np.ndarray) -> np.ndarray:
    """A mask of `coords`."""
    return ~np.isin(coords @ (1, 2**32), others @ (1, 2**32))


def around_highest(
    unseen: np.ndarray, seen: np.ndarray, scores: np.ndarray, budget: int
) -> np.ndarray:
    """At most `budget` of the `unseen` patches: those whose nearest `seen` one scored highest."""
    from scipy.spatial import KDTree

    distance, nearest = KDTree(seen).query(unseen)
    return unseen[np.sort(np.lexsort((distance, -scores[nearest]))[:budget])]
