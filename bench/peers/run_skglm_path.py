"""Solves a logistic Lasso path with skglm. Usage: run_skglm_path.py ARRAYS.npz TOLERANCE... Prints JSON.

For each tolerance, the output holds the intercept and coefficients at each of `alphas`, and the minimum time of the
whole path over about one second of repeats. The first run, which includes Numba's compilation, is not timed.
"""

import json
import sys
import timeit
from typing import Any

import numpy as np
from skglm import SparseLogisticRegression

arrays = dict(np.load(sys.argv[1]))


def solve_path(tolerance: float) -> list[tuple[float, np.ndarray]]:
    model, solutions = SparseLogisticRegression(tol=tolerance, max_iter=200, warm_start=True), []
    for alpha in arrays["alphas"]:
        model.set_params(alpha=alpha).fit(arrays["X"], arrays["y"])
        solutions.append((float(np.ravel(model.intercept_)[0]), model.coef_[0].copy()))
    return solutions


def measure_path(tolerance: float) -> dict[str, Any]:
    solutions = [(intercept, coefficients.tolist()) for intercept, coefficients in solve_path(tolerance)]
    path_times: list[float] = []
    while sum(path_times) < 1:
        path_times.append(timeit.timeit(lambda: solve_path(tolerance), number=1))
    return {"seconds": min(path_times), "solutions": solutions}


print(json.dumps([measure_path(float(tolerance)) for tolerance in sys.argv[2:]]))
