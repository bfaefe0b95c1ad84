"""Runs scikit-survival. Usage: run_sksurv.py ARRAYS.npz {concordance,forest,ridge} [SECONDS]. Prints JSON.

`concordance` scores `risk` against `y`. A model is fitted to `X` and `y`, repeatedly if SECONDS is given, and the
output holds its minimum fit time and its risk scores on `test_X`.
"""

import json
import sys
import timeit

import numpy as np
from sklearn.model_selection import GridSearchCV
from sksurv.ensemble import RandomSurvivalForest
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import concordance_index_censored

MODELS = {
    "forest": RandomSurvivalForest(min_samples_leaf=15, random_state=0),
    "ridge": GridSearchCV(CoxPHSurvivalAnalysis(), {"alpha": np.geomspace(0.1, 1000, 5)}),
}

arrays, task = dict(np.load(sys.argv[1])), sys.argv[2]
y = arrays["y"]
if task == "concordance":
    print(json.dumps(concordance_index_censored(y["event"], y["time"], arrays["risk"])[0]))
else:
    model, time_budget = MODELS[task], float(sys.argv[3]) if len(sys.argv) > 3 else 0.0
    fit_times: list[float] = []
    while sum(fit_times) <= time_budget:
        fit_times.append(timeit.timeit(lambda: model.fit(arrays["X"], y), number=1))
    print(json.dumps({"seconds": min(fit_times), "risk": model.predict(arrays["test_X"]).tolist()}))
