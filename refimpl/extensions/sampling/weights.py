"""The sample size of weighted rows.

A frequency weight counts observations, so the sample size is the sum of the weights. A sampling weight is an inverse
inclusion probability, and its row is one observation. Treating sampling weights as frequencies overstates the sample
size, and noise then appears significant.
"""

from collections.abc import Iterable
from typing import Literal

import numpy as np

from refimpl.arrays import Indices, Vector

SMALL_TABLE_ROWS = 50  # A table of at most this many rows is assumed to hold counts.
MIN_MATCH_PROBABILITY = 0.02  # Columns are coarse if a row equals some other row with at least this probability.

# Thresholds of `infer_weight_type`.
MAX_SAMPLE_SIZE_RATIO = 1.25  # Standard errors then differ by at most 12% between the two weight types.
MIN_EXPECTED_DUPLICATES = 5.0  # A table that was not aggregated then has no duplicate with probability under 1%.

# Thresholds of `compute_kish_weight`.
MAX_TRIMMED_FRACTION = 0.01
TRIMMED_MEDIAN_RATIO = 30

# Thresholds of `compute_duplication_factors`.
MIN_SINGLETON_FRACTION = 0.1
MIN_SINGLETON_TO_DOUBLETON_RATIO = 1.5


def has_integer_values(weights: Vector) -> bool:
    return bool((weights == np.floor(weights)).all())


def compute_kish_weight(weights: Vector) -> float:
    """Return sum(w^2) / sum(w), the weight of one observation of the effective sample (Kish, 1965).

    A few extreme weights are trimmed first, because a heavily duplicated row says nothing about the other rows.
    """
    extreme_count = int((weights > TRIMMED_MEDIAN_RATIO * np.median(weights)).sum())
    trimmed_count = min(extreme_count, int(MAX_TRIMMED_FRACTION * len(weights)))
    retained = np.sort(weights)[: len(weights) - trimmed_count]
    relative = retained / retained[-1]  # Squares of the weights themselves could underflow.
    return float(retained[-1] * (relative @ relative / relative.sum()))


def compute_kish_weights(weights: Vector, strata: Indices) -> Vector:
    """Return `compute_kish_weight` of each stratum."""
    return np.array([compute_kish_weight(weights[strata == stratum]) for stratum in range(strata.max() + 1)])


def compute_effective_counts(weights: Vector, starts: Indices) -> Vector:
    """Return sum(w)^2 / sum(w^2) for each run of `weights` that begins at an index in `starts`."""
    totals = np.repeat(np.add.reduceat(weights, starts), np.diff(starts, append=len(weights)))
    return 1 / np.add.reduceat((weights / totals) ** 2, starts)


def infer_weight_type(
    weights: Vector, strata: Indices, input_columns: Iterable[Indices], outcome_columns: Iterable[Indices]
) -> Literal["frequency", "sampling"] | None:
    """Return the type of positive integer `weights`, or None if it is ambiguous and changes the sample size.

    Each column holds non-negative codes, which are equal where its values are. `input_columns` is consumed only as
    far as the result requires.
    """
    row_count = len(weights)
    is_ratio_small = np.bincount(strata, weights**2) <= MAX_SAMPLE_SIZE_RATIO * np.bincount(strata, weights)
    if row_count <= SMALL_TABLE_ROWS or is_ratio_small.all():
        return "frequency"

    outcome_codes = np.zeros(row_count, np.intp)
    for codes in outcome_columns:
        outcome_codes = _combine_codes(outcome_codes, codes)
    outcome_match = _compute_match_probability(outcome_codes)

    input_codes, independent_match = np.zeros(row_count, np.intp), 1.0
    for codes in input_columns:
        input_codes = _combine_codes(input_codes, codes)
        independent_match *= _compute_match_probability(codes)
        # Correlated columns match more often than the product of their probabilities predicts.
        row_match = outcome_match * max(independent_match, _compute_match_probability(input_codes))
        if row_count * row_match < MIN_MATCH_PROBABILITY and input_codes.max() == row_count - 1:
            return "sampling"  # Further columns can only make the rows more distinct.

    input_match = _compute_match_probability(input_codes)
    expected_duplicates = row_count * (row_count - 1) / 2 * input_match * outcome_match
    has_duplicates = _combine_codes(input_codes, outcome_codes).max() < row_count - 1
    if not has_duplicates and expected_duplicates >= MIN_EXPECTED_DUPLICATES:
        return "frequency"
    row_match = outcome_match * max(independent_match, input_match)
    return "sampling" if row_count * row_match < MIN_MATCH_PROBABILITY else None


def compute_duplication_factors(
    counts: Vector, strata: Indices, input_keys: np.ndarray, columns: Iterable[Vector]
) -> Vector:
    """Return the number of rows per independent observation in each stratum of an unweighted table.

    Duplicates are independent observations, with a factor of 1, unless most of a stratum's rows are duplicated and
    chance cannot explain it. They are then copies, and their `counts` act as sampling weights.

    Parameters
    ----------
    counts, strata : ndarray of shape (n_distinct_rows,)
        Each distinct row's number of occurrences, and its stratum.
    input_keys : ndarray of shape (n_distinct_rows,)
        Equal for rows that differ only in their outcome.
    columns : iterable of ndarray of shape (n_distinct_rows,)
        The input values.
    """
    factors = np.ones(strata.max() + 1)
    is_duplicated = _is_majority(counts > 1, strata)
    if not is_duplicated.any() or len(counts) <= SMALL_TABLE_ROWS:
        return factors
    _, inverse_indices, outcome_counts = np.unique(input_keys, return_inverse=True, return_counts=True)
    if _is_majority(outcome_counts[inverse_indices] > 1, strata).any() or _has_chance_duplicates(counts, columns):
        return factors
    for stratum in np.flatnonzero(is_duplicated):
        factors[stratum] = compute_kish_weight(counts[strata == stratum])
    return factors


def _is_majority(mask: np.ndarray, strata: Indices) -> np.ndarray:
    return np.bincount(strata, mask) > np.bincount(strata) / 2


def _has_chance_duplicates(counts: Vector, columns: Iterable[Vector]) -> bool:
    """Return whether many rows occur exactly once, and the `columns` are coarse enough for rows to match by chance."""
    singleton_count, doubleton_count = np.count_nonzero(counts == 1), np.count_nonzero(counts == 2)
    if singleton_count < max(MIN_SINGLETON_FRACTION * len(counts), MIN_SINGLETON_TO_DOUBLETON_RATIO * doubleton_count):
        return False
    probabilities = [_compute_match_probability(np.unique(x, return_inverse=True)[1]) for x in columns]
    return bool(probabilities and len(counts) * np.prod(probabilities) >= MIN_MATCH_PROBABILITY)


def _compute_match_probability(codes: Indices) -> float:
    """Return the probability that two different rows, drawn at random, have the same code."""
    counts = np.bincount(codes)
    return float(counts @ (counts - 1) / (len(codes) * (len(codes) - 1)))


def _combine_codes(first: Indices, second: Indices) -> Indices:
    """Return dense codes for the distinct pairs of codes."""
    return np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]
