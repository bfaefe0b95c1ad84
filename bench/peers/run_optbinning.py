"""Fits optbinning's scorecard. Usage: run_optbinning.py ARRAYS.npz. Prints JSON.

`column_0`, `column_1` and so on hold the training rows, whose labels are `y`, followed by the test rows. A categorical
column holds strings, with "" for a missing value. The output holds the test probabilities and the number of bins.
"""

import json
import sys

import numpy as np
import pandas as pd
from optbinning import BinningProcess, Scorecard
from sklearn.linear_model import LogisticRegressionCV

arrays = dict(np.load(sys.argv[1]))
y, ridge_strengths = arrays.pop("y"), arrays.pop("ridge_strengths")
categorical = [name for name, column in arrays.items() if column.dtype.kind == "U"]
X = pd.DataFrame(arrays).astype(dict.fromkeys(categorical, object))
X = X.mask(X == "")

# With the default parameters, rare levels get separate bins and are overfitted.
binning = BinningProcess(
    list(X),
    categorical_variables=categorical,
    binning_fit_params={name: {"cat_cutoff": 0.05, "min_bin_size": 0.05} for name in X},
    selection_criteria={"iv": {"min": 0.02}},
)
ridge = LogisticRegressionCV(Cs=1 / ridge_strengths, scoring="neg_log_loss", max_iter=1000)
scorecard = Scorecard(binning, ridge).fit(X[: len(y)], y)
probabilities = scorecard.predict_proba(X[len(y) :])[:, 1]
bin_count = int((scorecard.table("detailed").Count > 0).sum())
print(json.dumps({"probabilities": probabilities.tolist(), "bin_count": bin_count}))
