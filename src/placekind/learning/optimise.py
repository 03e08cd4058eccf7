"""Minimise a smooth loss."""

from collections.abc import Callable, Sequence

import numpy as np

from placekind.arrays import Floats


def minimum(
    loss_and_gradient: Callable[[Floats], tuple[float, Floats]],
    start: Floats,
    bounds: Sequence[tuple[float | None, float | None]] | None = None,
    steps: int = 1_000,
) -> Floats:
    from scipy.optimize import minimize  # Slow to import, and predicting has no use for it.

    options = {"maxiter": steps}
    found = minimize(loss_and_gradient, start, (), "L-BFGS-B", True, bounds=bounds, options=options)
    return np.asarray(found.x)
