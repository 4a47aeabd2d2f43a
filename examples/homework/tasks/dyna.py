"""Task 10, dyna_replay.

Each case computes the table that every sequence of draws would give, repeats the call, and tests
the counts of the student's tables. So it does not depend on how the student draws random numbers.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from random import Random

import numpy as np

from .case import SAMPLE_VALUES, TaskCase, apply_mistakes
from .comparison import TOLERANCE, Table, format_values, is_plausible
from .td_updates import UpdateCase


@dataclass
class DynaCase(TaskCase):
    q: Table
    model: dict
    n: int
    alpha: float
    gamma: float
    repeats: int = 10
    update_mistakes: tuple = ()  # mistakes of task 3, applied to every update
    array_name = "q"
    rng_source = "random.Random()"

    def make_update(self, q: Table, key: tuple[int, int]) -> UpdateCase:
        reward, next_state, done = self.model[key]
        update = UpdateCase(q, *key, reward, next_state, None, done, self.alpha, self.gamma)
        return apply_mistakes(update, self.update_mistakes)

    def compute_expected(self) -> list:
        """Return the table after each possible sequence of draws."""
        tables = [self.q]
        for _ in range(self.n):
            pairs = product(tables, self.model)
            tables = [self.make_update(q, key).compute_expected() for q, key in pairs]
        return tables

    def call_function(self, function: Callable) -> list:
        rng = Random(0)
        tables = [np.array(self.q) for _ in range(self.repeats)]
        for q in tables:
            function(q, dict(self.model), self.n, self.alpha, self.gamma, rng)
        return np.reshape(tables, (self.repeats, *np.shape(self.q))).tolist()

    def match_tables(self, tables: list) -> np.ndarray:
        """Return whether tables[i] equals expected table j, for every i and j."""
        pairs = np.isclose(np.expand_dims(tables, 1), self.compute_expected(), TOLERANCE, TOLERANCE)
        return np.all(pairs, axis=(2, 3))

    def is_reachable(self, actual: list) -> bool:
        return bool(self.match_tables(actual).any(axis=1).all())

    def is_correct(self, actual: list) -> bool:
        """Accept uniform draws of entries, or of a state and then of one of its actions."""
        action_counts = Counter(state for state, _ in self.model)
        entry_first = [1 / len(self.model)] * len(self.model)
        state_first = [1 / len(action_counts) / action_counts[state] for state, _ in self.model]
        counts = self.match_tables(actual).sum(axis=0)
        equal_tables = self.match_tables(self.compute_expected())
        for distribution in [entry_first, state_first]:
            sequences = product(distribution, repeat=max(self.n, 0))
            pairs = zip(counts, equal_tables @ list(map(prod, sequences)), strict=True)
            if all(is_plausible(count, self.repeats, p) for count, p in pairs):
                return self.is_reachable(actual)
        return False

    @property
    def mistakes(self) -> dict:
        mistakes = {
            "You make one update too few.": replace(self, n=self.n - 1),
            "You make only one update. Is `return` inside the loop?": (
                replace(self, n=min(self.n, 1))
            ),
        }
        for message in self.make_update(self.q, min(self.model)).mistakes:
            mistakes[message] = replace(self, update_mistakes=(*self.update_mistakes, message))
        return mistakes

    @property
    def conditions(self) -> dict:
        done_flags = [done for _, _, done in self.model.values()]
        return {
            "n is above 1": self.n > 1,
            "the model has several entries": len(self.model) > 1,
            "an entry has done True": any(done_flags),
            "an entry has done False": not all(done_flags),
        }

    def get_hints(self, actual: list) -> dict:
        return {
            "Each of your tables is possible, but their frequencies are wrong. "
            "Every update needs a new draw, uniform over the model.": self.is_reachable(actual)
        }

    def explain_expected(self, actual: object) -> str:
        if len(self.model) > 1:
            pairs = zip(product(self.model, repeat=self.n), self.compute_expected(), strict=True)
            lines = [f"draws {list(keys)}: q = {format_values(q)}" for keys, q in pairs]
            return "\n".join(["one of these, depending on the draws", *lines])
        [key] = self.model
        tables = [replace(self, n=n).compute_expected()[0] for n in range(self.n)]
        lines = [self.make_update(q, key).explain_expected(None) for q in tables]
        return "\n".join(lines) or "q is unchanged"

    def format_actual(self, actual: list) -> str:
        counts = Counter(map(format_values, actual)).most_common(9)
        return "\n".join(f"q = {q} in {count} of {self.repeats} calls" for q, count in counts)

    def sample_case(self, rng: Random) -> TaskCase:
        q = [rng.choices(SAMPLE_VALUES, k=3) for _ in range(4)]
        model = {}
        for _ in range(rng.randint(1, 3)):
            key = (rng.randrange(4), rng.randrange(3))
            model[key] = (rng.choice(SAMPLE_VALUES), rng.randrange(4), rng.random() < 0.3)
        return DynaCase(q, model, rng.randint(1, 2), 0.75, rng.choice([0.0, 0.9, 1.0]))


def generate_cases(rng: Random) -> list:
    q = [[2.0, 3.0, -1.0], [4.0, 8.0, 0.0]]
    continuing = {(0, 0): (1.0, 1, False)}
    terminal = {(1, 1): (2.0, 0, True)}
    uneven = continuing | {(1, action): (2.0, 0, True) for action in range(3)}
    cases = [
        DynaCase(q, model, n, 0.25, 0.5) for n in [1, 2, 0] for model in [continuing, terminal]
    ]
    return [
        *cases,
        DynaCase([[2.0, 3.0], [-8.0, -4.0]], continuing, 1, 0.25, 0.5),
        DynaCase([[-2.0, 3.0]], {(0, 1): (1.0, 0, False)}, 3, 0.25, 0.5),
        DynaCase(q, continuing | terminal, 1, 0.25, 0.5, repeats=200),
        DynaCase(q, continuing | terminal, 2, 0.25, 0.5, repeats=400),
        DynaCase(q, uneven, 1, 0.25, 0.5, repeats=2000),
        *[cases[0].sample_case(rng) for _ in range(30)],
        DynaCase(q, terminal, 60, 0.01, 0.5),
    ]
