"""Linear models under a ridge penalty, for any loss of their logits.

L-BFGS needs many steps where features are correlated, as an encoder's are. Here it works on their
principal axes, each scaled by the loss's curvature along it, and starts from the fits under the
penalties before. Neither changes the optimum.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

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

    axes = _principal_axes(x) if isinstance(x, np.ndarray) else None
    z = x if axes is None else x @ axes
    squares = np.ravel((z.power(2) if axes is None else z**2).sum(0))
    outputs, columns = len(prior), 1 if shared else len(prior)
    z = z.astype(np.float32 if z.size * columns > LARGE_PRODUCT else float)

    def unpack(flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return flat[outputs:].reshape(columns, z.shape[1]), prior + flat[:outputs]

    def loss_at(flat: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """With the slopes of the logits, and those of each column of weights."""
        weights, biases = unpack(flat)
        value, slopes = loss((weights.astype(z.dtype) @ z.T + biases[:, None]).T)
        return value, slopes, slopes.sum(1, keepdims=True) if shared else slopes

    def objective(scaled: np.ndarray, unit: np.ndarray, pull: np.ndarray) -> tuple[float, Any]:
        value, slopes, by_column = loss_at(flat := scaled * unit)
        gradient = np.concatenate([slopes.sum(0), (by_column.T.astype(z.dtype) @ z).ravel()])
        return value + pull @ flat**2 / 2, (gradient + pull * flat) * unit

    flat = before = np.zeros(outputs + columns * z.shape[1])
    options = {"gtol": TOLERANCE * z.shape[0], "maxiter": MAX_STEPS}
    for penalty in penalties:
        pull = np.repeat([bias_penalty, penalty], [outputs, len(flat) - outputs])
        flat, before = 2 * flat - before, flat  # the weights go on growing as they did
        _, slopes, by_column = loss_at(flat)
        # The slopes of a likelihood are, on average, about twice its curvature.
        curvature = np.append(abs(slopes).sum(0), np.outer(abs(by_column).mean(0), squares)) / 2
        unit = np.maximum(curvature + pull, MIN_CURVATURE) ** -0.5
        best = minimize(objective, flat / unit, (unit, pull), "L-BFGS-B", True, options=options)
        weights, biases = unpack(flat := best.x * unit)
        weights = weights if axes is None else weights @ axes.T
        yield np.repeat(weights, outputs // columns, 0), biases


def _principal_axes(x: np.ndarray) -> np.ndarray:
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
