"""Linear models under a ridge penalty, for any loss of their logits.

L-BFGS needs many steps where features are correlated, as an encoder's are, and few on their
`principal_axes`. Here each weight is also scaled by the loss's curvature along it, and a fit starts
from those under the penalties before. None of this changes the optimum.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from scipy.sparse import issparse

TOLERANCE = 5e-6  # of each scaled slope, for each patient
MAX_STEPS = 1000
LARGE_PRODUCT = 10**7  # multiplications a step, from which float32 takes half the time
MIN_CURVATURE = 0.1  # or the bias of a class without patients would drift

Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]  # logits -> summed loss, and its slopes
Linear = tuple[np.ndarray, np.ndarray]  # weights [outputs, features], biases [outputs]


def ridge_path(
    loss: Loss,
    x: Any,
    prior: np.ndarray,
    penalties: Iterable[float],
    *,
    shared: bool = False,
    bias_penalty: float = 0.0,
) -> Iterator[Linear]:
    """For each penalty, the W and b that minimise

        loss(x W' + b) + penalty |W|^2 / 2 + bias_penalty |b - prior|^2 / 2

    `x` [patients, features] may be sparse. If `shared`, all outputs have the same weights, which
    count once. It is quickest if the penalties fall by a constant factor.
    """
    from scipy.optimize import minimize

    outputs, columns = len(prior), 1 if shared else len(prior)
    squares = np.ravel((x.power(2) if issparse(x) else x**2).sum(0))
    x = x.astype(np.float32 if x.size * columns > LARGE_PRODUCT else float, copy=False)

    def unpack(flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return flat[outputs:].reshape(columns, x.shape[1]), prior + flat[:outputs]

    def loss_at(flat: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """With the slopes of the logits, and those of each column of weights."""
        weights, biases = unpack(flat)
        value, slopes = loss((weights.astype(x.dtype) @ x.T + biases[:, None]).T)
        return value, slopes, slopes.sum(1, keepdims=True) if shared else slopes

    def objective(scaled: np.ndarray, unit: np.ndarray, pull: np.ndarray) -> tuple[float, Any]:
        value, slopes, by_column = loss_at(flat := scaled * unit)
        gradient = np.concatenate([slopes.sum(0), (by_column.T.astype(x.dtype) @ x).ravel()])
        return value + pull @ flat**2 / 2, (gradient + pull * flat) * unit

    flat = before = np.zeros(outputs + columns * x.shape[1])
    options = {"gtol": TOLERANCE * x.shape[0], "maxiter": MAX_STEPS}
    for penalty in penalties:
        pull = np.repeat([bias_penalty, penalty], [outputs, len(flat) - outputs])
        flat, before = 2 * flat - before, flat  # the weights go on growing as they did
        _, slopes, by_column = loss_at(flat)
        # The slopes of a likelihood are, on average, about twice its curvature.
        curvature = np.append(abs(slopes).sum(0), np.outer(abs(by_column).mean(0), squares)) / 2
        unit = np.maximum(curvature + pull, MIN_CURVATURE) ** -0.5
        best = minimize(objective, flat / unit, (unit, pull), "L-BFGS-B", True, options=options)
        weights, biases = unpack(flat := best.x * unit)
        yield np.repeat(weights, outputs // columns, 0), biases


def principal_axes(x: np.ndarray) -> np.ndarray:
    """Orthonormal [features, K]. They span the rows, and no optimum has weight outside them."""
    is_wide = x.shape[1] > len(x)
    spread, axes = np.linalg.eigh(x @ x.T if is_wide else x.T @ x)
    kept = spread > 1e-12 * spread.max(initial=0)
    return x.T @ axes[:, kept] / np.sqrt(spread[kept]) if is_wide else axes[:, kept]


def stack(loss: Loss, sources: np.ndarray, prior: np.ndarray, penalty: float) -> Linear:
    """A weight of at least 0 for each of the `sources` [patients, outputs, sources] of logits, and
    the biases. The penalty draws the biases to the `prior`, and each weight to the 1 that
    independent evidence would have."""
    from scipy.optimize import minimize

    count = sources.shape[-1]
    start = np.concatenate([np.ones(count), prior])

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        value, slopes = loss(sources @ flat[:count] + flat[count:])
        gradient = np.concatenate([np.tensordot(slopes, sources), slopes.sum(0)])
        moved = flat - start
        return value + penalty * moved @ moved / 2, gradient + penalty * moved

    bounds = [(0, None)] * count + [(None, None)] * len(prior)
    best = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return best[:count], best[count:]
