"""One test case: a call of a student's function.

Each task has a subclass of TaskCase, whose fields are the arguments. A subclass adds:

compute_expected()        the correct result
explain_expected(actual)  its derivation; `actual` is None after an exception
mistakes                  {message: other case}; code with that mistake passes the other case
conditions                {description: bool}; a description completes "it fails only when"
sample_case(rng)          a small random case. It validates a condition, and affects no score
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import MISSING, dataclass, fields
from typing import Any

import numpy as np

from .comparison import format_values, is_close

# With many zeros and ones, an incorrect function passes some cases, which locates its mistake.
SAMPLE_VALUES = [0.0, 0.0, 1.0, 1.0, 4.0, -2.0, 0.25, -300.0]


@dataclass
class TaskCase:
    array_name = ""  # the argument that is passed as a numpy array
    rng_source = ""  # source code of the last argument, if that is a random number generator

    def get_arguments(self) -> dict:
        """Return the arguments by name: the fields that have no default and are not None."""
        names = [field.name for field in fields(self) if field.default is MISSING]
        return {name: vars(self)[name] for name in names if vars(self)[name] is not None}

    def copy_arguments(self) -> list:
        """Return arguments that the student's function is free to mutate."""
        return [
            np.array(value) if name == self.array_name else deepcopy(value)
            for name, value in self.get_arguments().items()
        ]

    def format_arguments(self) -> dict:
        """Return the source code of each argument."""
        sources = {name: str(value) for name, value in self.get_arguments().items()}
        if self.array_name:
            sources[self.array_name] = f"np.array({sources[self.array_name]})"
        if self.rng_source:
            sources["rng"] = self.rng_source
        return sources

    def call_function(self, function: Callable) -> Any:
        """Return the function's result as plain data: by default, the mutated array."""
        array, *others = self.copy_arguments()
        shape = array.shape
        function(array, *others)
        return array.reshape(shape).tolist()  # raises if the function resized the array

    def compute_expected(self) -> Any:
        raise NotImplementedError

    def is_correct(self, actual: Any) -> bool:
        return is_close(actual, self.compute_expected())

    def format_actual(self, actual: Any) -> str:
        prefix = self.array_name and f"{self.array_name} = "
        return prefix + format_values(actual)

    def get_hints(self, actual: Any) -> dict:
        """Return {hint: bool}. A hint is shown if it is true of every failed case."""
        return {}


def apply_mistakes(case: Any, messages: tuple) -> Any:
    """Return the case that code with these mistakes passes."""
    for message in messages:
        case = case.mistakes[message]
    return case
