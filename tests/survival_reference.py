"""scikit-survival's stored results, and direct implementations of its metrics for inputs that cannot be stored.

`make reference-values` regenerates the results. Tests check each function here against them.
"""

import json
from pathlib import Path

import numpy as np
from statsmodels.duration.survfunc import SurvfuncRight

CASES = {
    name: {key: np.array(value, float) for key, value in case.items()}
    for name, case in json.loads(Path(__file__).with_suffix(".json").read_text())["cases"].items()
}


def compute_concordance(time, event, risk):
    """Return Harrell's concordance over all pairs. An event precedes a censoring at the same time."""
    is_earlier = (time[:, None] < time) | ((time[:, None] == time) & (event == 0))
    is_comparable = (event[:, None] > 0) & is_earlier
    return np.mean((1 + np.sign(risk[:, None] - risk))[is_comparable] / 2)


def compute_kaplan_meier(time, event, evaluation_times):
    estimate = SurvfuncRight(time, event)
    return np.append(1, estimate.surv_prob)[np.searchsorted(estimate.surv_times, evaluation_times, "right")]


def compute_brier_score(time, event, survival, evaluation_time):
    """Return the Brier score with inverse probability of censoring weights. No event may tie with a censoring."""
    is_at_risk = time > evaluation_time
    uncensored_probability = compute_kaplan_meier(time, 1 - event, np.minimum(time, evaluation_time))
    return np.mean((is_at_risk | (event > 0)) * (is_at_risk - survival) ** 2 / uncensored_probability)
