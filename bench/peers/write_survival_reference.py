"""Writes tests/survival_reference.json: simulated inputs and scikit-survival's results. Run `make reference-values`."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import sksurv
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import brier_score, concordance_index_censored
from sksurv.nonparametric import kaplan_meier_estimator
from sksurv.util import Surv

OUTPUT_PATH = Path(__file__).resolve().parents[2] / "tests/survival_reference.json"


def simulate_cohort(random: np.random.RandomState, row_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the features, times and event indicators of a proportional hazards model with random censoring."""
    X = random.randn(row_count, 3).round(3)
    event_time, censoring_time = random.exponential(np.exp(-X @ [0.8, -0.5, 0])), random.exponential(3, row_count)
    return X, np.minimum(event_time, censoring_time), event_time < censoring_time


def build_efron_case(random: np.random.RandomState) -> dict[str, Any]:
    X, time, event = simulate_cohort(random, 400)
    time, weight = np.ceil(4 * time), random.randint(1, 4, 400)
    rows = np.repeat(np.arange(400), weight)
    model = CoxPHSurvivalAnalysis(ties="efron").fit(X[rows], Surv.from_arrays(event[rows], time[rows]))
    return {"X": X, "time": time, "event": event, "weight": weight, "coefficients": model.coef_}


def build_baseline_case(random: np.random.RandomState) -> dict[str, Any]:
    X, time, event = simulate_cohort(random, 400)
    model = CoxPHSurvivalAnalysis().fit(X, Surv.from_arrays(event, time))
    hazard = model.cum_baseline_hazard_(np.sort(time))
    return {"time": time, "event": event, "linear_predictor": model.predict(X), "cumulative_hazard": hazard}


def build_metrics_case(random: np.random.RandomState) -> dict[str, Any]:
    """Return the Brier score at time 1, and the Kaplan-Meier estimate at time 4 of the tied times."""
    X, time, event = simulate_cohort(random, 200)
    time, event = time.clip(0, 3), event & (time < 3)
    y, survival, tied_time = Surv.from_arrays(event, time), np.exp(-np.exp(X[:, 0])), np.ceil(4 * time)
    unique_times, kaplan_meier = kaplan_meier_estimator(event, tied_time)
    return {
        "time": time,
        "tied_time": tied_time,
        "event": event,
        "survival": survival,
        "brier": brier_score(y, y, survival[:, None], [1])[1][0],
        "kaplan_meier": kaplan_meier[unique_times == 4].item(),
    }


def build_concordance_case(random: np.random.RandomState) -> dict[str, Any]:
    """Return a small sample with ties in time and in risk. Its first two rows are always a comparable pair."""
    row_count = random.randint(26)
    time = np.append([0, 9], random.randint(5, size=row_count))
    event = np.append([True, False], random.rand(row_count) < 0.5)
    risk, weight = random.randint(-4, 5, row_count + 2), random.randint(1, 4, row_count + 2)
    rows = np.repeat(np.arange(row_count + 2), weight)
    concordance = concordance_index_censored(event[rows], time[rows], risk[rows])[0]
    return {"time": time, "event": event, "risk": risk, "weight": weight, "concordance": concordance}


def format_case(case: dict[str, Any]) -> str:
    """Return a case as one line of JSON, with event indicators as 0 and 1."""
    return json.dumps({key: (np.asarray(value) * 1).tolist() for key, value in case.items()}, separators=(",", ":"))


def write_reference() -> None:
    random = np.random.RandomState(0)
    cases = {
        "efron": build_efron_case(random),
        "baseline": build_baseline_case(random),
        "metrics": build_metrics_case(random),
        **{f"concordance_{index}": build_concordance_case(random) for index in range(100)},
    }
    lines = ",\n".join(f'"{name}": {format_case(case)}' for name, case in cases.items())
    OUTPUT_PATH.write_text(f'{{"source": "scikit-survival {sksurv.__version__}", "cases": {{\n{lines}\n}}}}\n')


if __name__ == "__main__":
    write_reference()
