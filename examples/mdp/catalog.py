"""The built-in MDPs, and the NAME_OR_FILE argument that selects an MDP in a command."""

import argparse
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import demo
from demo import Array, InputError
from examples.mdp.env import TabularEnv
from examples.mdp.table import TransitionTable

TABLE_DIRECTORY = Path(__file__).parent / "tables"

# The flag defaults of each built-in MDP. A continuing task ends only by truncation, at max_steps.
DEFAULTS: dict[str, dict[str, float]] = {
    "recycling-robot": {"gamma": 0.9, "max_steps": 50},
    "student": {"gamma": 1.0},
    "racing": {"gamma": 0.5, "max_steps": 50},
    "forest": {"gamma": 0.9, "max_steps": 50},
    "gambler": {"gamma": 1.0},
    "car-rental": {"gamma": 0.9, "max_steps": 100},
}
HELP = f"a CSV file, or a built-in MDP, which sets the defaults of flags: {', '.join(DEFAULTS)}"


def make_gambler(goal: int = 100, win_probability: float = 0.4) -> TabularEnv:
    """Sutton & Barto's Example 4.3. The state is the capital, and the action is the stake."""
    rows: list[tuple] = []
    for capital in range(1, goal):
        for stake in range(1, min(capital, goal - capital) + 1):
            rows.append((capital, stake, capital + stake, win_probability, capital + stake == goal))
            rows.append((capital, stake, capital - stake, 1 - win_probability, 0))
    return TabularEnv(rows, start=goal // 2)


def make_car_rental(capacity: int = 20, max_transfer: int = 5) -> TabularEnv:
    """Sutton & Barto's Example 4.2, with each reward replaced by its mean given the next state.

    State "3,7" has 3 cars at the first location and 7 at the second. The action is the number of
    cars moved from the first to the second. A rental earns 10, and moving a car costs 2.
    """
    first_probabilities, first_rentals = compute_day(capacity, request_mean=3, return_mean=3)
    second_probabilities, second_rentals = compute_day(capacity, request_mean=4, return_mean=2)
    size = capacity + 1
    transfers = range(-max_transfer, max_transfer + 1)
    blocks = []
    for pair, (first, second, action) in enumerate(np.ndindex(size, size, len(transfers))):
        transfer = transfers[action]
        if -second <= transfer <= first:
            first = min(first - transfer, capacity)
            second = min(second + transfer, capacity)
            probabilities = np.outer(first_probabilities[first], second_probabilities[second])
            rewards = 10 * np.add.outer(first_rentals[first], second_rentals[second]) - 2 * abs(
                transfer
            )
            blocks.append(
                (np.full(size**2, pair), np.arange(size**2), probabilities.ravel(), rewards.ravel())
            )
    names = [f"{first},{second}" for first, second in np.ndindex(size, size)]
    return TabularEnv(
        TransitionTable(names, transfers, *map(np.concatenate, zip(*blocks, strict=True)))
    )


def compute_day(capacity: int, request_mean: float, return_mean: float) -> tuple[Array, Array]:
    """Return a location's probabilities and mean rentals, indexed [morning cars, evening cars]."""
    probabilities = np.zeros((capacity + 1, capacity + 1))
    rentals = np.zeros_like(probabilities)
    for cars in range(capacity + 1):
        for rented, probability in enumerate(compute_capped_poisson(request_mean, cars)):
            remaining = cars - rented
            joint = probability * compute_capped_poisson(return_mean, capacity - remaining)
            probabilities[cars, remaining:] += joint
            rentals[cars, remaining:] += rented * joint
    return probabilities, rentals / probabilities


def compute_capped_poisson(mean: float, cap: int) -> Array:
    """Return the distribution of min(X, cap), where X is Poisson."""
    head = [math.exp(-mean) * mean**count / math.factorial(count) for count in range(cap)]
    return np.array([*head, 1 - sum(head)])


FACTORIES = {"gambler": make_gambler, "car-rental": make_car_rental}


def set_flag_defaults(parser: argparse.ArgumentParser, argv: Sequence[str] | None) -> None:
    """Apply the DEFAULTS of the MDP that `argv` selects. Explicit flags override them."""
    args = parser.parse_args(demo.normalize_argv(argv))
    parser.set_defaults(**DEFAULTS.get(args.mdp, {}))


def find_source(name: str) -> Path:
    """Return the CSV path for `name`, a built-in MDP or a file."""
    return TABLE_DIRECTORY / f"{name}.csv" if name in DEFAULTS else Path(name)


def load_mdp(name: str) -> TabularEnv:
    """Return the built-in MDP `name`, or else the MDP in that CSV file."""
    if name in FACTORIES:
        env = FACTORIES[name]()
        env.name = name
        return env
    if not find_source(name).exists():
        raise InputError(f"{name}: expected a CSV file or one of {', '.join(DEFAULTS)}")
    return TabularEnv.from_csv(find_source(name))
