"""Convert, compare and format the results of a student's function."""

import math
import reprlib
from contextlib import suppress
from typing import Any

import numpy as np

Vector = list[float]
Table = list[Vector]
TOLERANCE = 1e-6
MAX_TEST_STATISTIC = 30  # correct code exceeds this with probability below 1e-12
INTEGER_ARRAY_HINT = (
    "Fractions seem to be lost. An integer array, such as np.array([0, 0]), truncates every value "
    "that you store in it. np.zeros(n) stores floats."
)


class InvalidResultError(Exception):
    """The function's result has the wrong type or shape."""


def as_number(actual: Any) -> float:
    """Return a Python or numpy scalar as a float."""
    if not hasattr(actual, "__float__") or np.ndim(actual) != 0:
        raise InvalidResultError(f"{reprlib.repr(actual)}, which is not a number")
    return float(actual)


def as_vector(actual: Any, length: int, item_name: str) -> Vector:
    """Return a list, an array or a dictionary of `length` numbers as a list of floats."""
    with suppress(TypeError, LookupError, InvalidResultError):
        if len(actual) == length:
            return [as_number(actual[index]) for index in range(length)]
    raise InvalidResultError(f"{reprlib.repr(actual)}, which is not one number per {item_name}")


def is_truncated(actual: Vector, expected: Vector) -> bool:
    """Return whether only `expected` has fractional parts."""
    return not any(value % 1 for value in actual) and any(value % 1 for value in expected)


def is_close(actual: Any, expected: Any) -> bool:
    return np.allclose(actual, expected, TOLERANCE, TOLERANCE)


def is_plausible(count: int, draws: int, probability: float) -> bool:
    """Test `count` against the binomial distribution of `draws` and `probability`.

    By the Chernoff bound, a test statistic of S has a p-value of at most 2 * exp(-S).
    """
    statistic = 0.0
    mean = draws * probability
    for observed, expected in [(count, mean), (draws - count, draws - mean)]:
        if observed > 0:
            statistic += observed * math.log(observed / expected) if expected > 0 else math.inf
    return statistic <= MAX_TEST_STATISTIC


def format_values(values: Any) -> str:
    """Format a scalar, vector or table with enough digits to show an error above TOLERANCE."""
    return str(np.round(values, 7).tolist())
