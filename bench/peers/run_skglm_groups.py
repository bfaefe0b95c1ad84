"""Fits skglm's logistic group Lasso. Usage: run_skglm_groups.py ARRAYS.npz GROUP_SIZE. Prints JSON.

Each GROUP_SIZE consecutive columns of `X` form a group. Five-fold cross-validation selects the penalty. The output is
the list of coefficients, without the intercept.
"""

import json
import sys

import numpy as np
from scipy.special import expit
from skglm.datafits import LogisticGroup
from skglm.penalties import WeightedGroupL2
from skglm.solvers import GroupProxNewton
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold

arrays, group_size = np.load(sys.argv[1]), int(sys.argv[2])
X, y = arrays["X"], arrays["y"]
group_count = X.shape[1] // group_size
groups = (np.arange(group_count + 1, dtype=np.int32) * group_size, np.arange(X.shape[1], dtype=np.int32))


def fit_coefficients(rows: np.ndarray | slice, alpha: float) -> np.ndarray:
    penalty = WeightedGroupL2(alpha, np.ones(group_count), *groups)
    solver = GroupProxNewton(tol=1e-4, fit_intercept=True)
    return solver.solve(np.asfortranarray(X[rows]), 2.0 * y[rows] - 1, LogisticGroup(*groups), penalty)[0]


def compute_validation_loss(alpha: float) -> float:
    folds = StratifiedKFold(5, shuffle=True, random_state=0).split(X, y)
    fits = ((fit_coefficients(train, alpha), test) for train, test in folds)
    return sum(log_loss(y[test], expit(X[test] @ w[:-1] + w[-1])) for w, test in fits)


best_alpha = min(np.geomspace(0.03, 0.001, 7), key=compute_validation_loss)
print(json.dumps(fit_coefficients(slice(None), best_alpha)[:-1].tolist()))
