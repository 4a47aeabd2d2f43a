"""Compare the learners' sample efficiency, and the effect of epsilon on their return.

This file needs only the standard library.
"""

from collections.abc import Iterator, Sequence
from statistics import fmean, stdev

from examples.gridworld import (
    LEARNERS,
    GridWorld,
    Learner,
    Parser,
    check_integer,
    evaluate,
    print_line,
    run_rollout,
    show_progress,
)

EPISODE_COUNTS = (10, 30, 100, 500)
EPSILONS = (0.0, 0.1, 0.2, 0.5)
RETURN_WINDOW = 50  # the training return is the mean over this many final episodes
MAX_RUNS = 10_000
ENV = GridWorld()


def train_learners(algorithm: str, seeds: range, **settings: float) -> Iterator[Learner]:
    """Yield one trained learner for each of `seeds`, using `algorithm` with `settings`."""
    for completed, seed in enumerate(seeds, 1):
        yield LEARNERS[algorithm](ENV, seed=seed, **settings)
        show_progress("seed", completed, len(seeds))


def format_mean_sd(samples: Sequence[float]) -> str:
    """Format the mean of `samples` and, for two or more, their standard deviation (SD)."""
    if not samples:
        return "-"
    if len(samples) == 1:
        return f"{samples[0]:.2f}"
    return f"{fmean(samples):.2f} ({stdev(samples):.2f})"


def print_row(algorithm: str, setting: float | str, *columns: str) -> None:
    """Print one row of either table: three result `columns` for an algorithm and a setting."""
    first, second, seed_ratio = columns
    print_line(f"{algorithm:<13}{setting:>9}{first:>16}{second:>16}{seed_ratio:>22}")


def print_sample_efficiency(seeds: range) -> None:
    """Print the evaluation of each learner's greedy policy after each of EPISODE_COUNTS."""
    start_count = len(ENV.nonterminal_states)
    print_line(
        f"Starts, out of {start_count}, from which the greedy policy reaches the goal: "
        f"mean (SD) of {len(seeds)} seeds"
    )
    print_row("learner", "episodes", "reach the goal", "shortest path", "seeds all shortest")
    for algorithm in LEARNERS:
        for episodes in EPISODE_COUNTS:
            runs = train_learners(algorithm, seeds, episodes=episodes)
            evaluations = [evaluate(ENV, run.policy) for run in runs]
            reached = [evaluation["reached_goal"] for evaluation in evaluations]
            shortest = [evaluation["shortest"] for evaluation in evaluations]
            all_shortest = f"{shortest.count(start_count)}/{len(seeds)}"
            print_row(
                algorithm, episodes, format_mean_sd(reached), format_mean_sd(shortest), all_shortest
            )


def print_epsilon_comparison(seeds: range, episodes: int = 200) -> None:
    """Print the training return and the greedy policy's return for each of EPSILONS."""
    print_line(
        f"\nUndiscounted return from the start after {episodes} episodes: "
        f"mean (SD) of {len(seeds)} seeds"
    )
    print_row("learner", "epsilon", "while training", "greedy policy", "seeds missing goal")
    distances = ENV.compute_goal_distances()
    for algorithm in LEARNERS:
        for epsilon in EPSILONS:
            training_returns = []
            greedy_returns = []
            for run in train_learners(algorithm, seeds, episodes=episodes, epsilon=epsilon):
                returns = [episode["return"] for episode in run.episodes]
                training_returns.append(fmean(returns[-RETURN_WINDOW:]))
                rollout = run_rollout(ENV, run.policy, ENV.start, distances)
                if rollout["reached_goal"]:
                    greedy_returns.append(rollout["return"])
            failure_count = len(seeds) - len(greedy_returns)
            print_row(
                algorithm,
                epsilon,
                format_mean_sd(training_returns),
                format_mean_sd(greedy_returns),
                f"{failure_count}/{len(seeds)}",
            )
    print_line(
        f"(while training: the last {RETURN_WINDOW} episodes; "
        "greedy policy: only the seeds that reach the goal)"
    )


def compare_learners(runs: int, seed: int) -> None:
    """Validate the flags, and print both tables for `runs` seeds starting at `seed`."""
    check_integer("--runs", runs, 1, MAX_RUNS)
    check_integer("--seed", seed)
    seeds = range(seed, seed + runs)
    print_sample_efficiency(seeds)
    print_epsilon_comparison(seeds)


def main(argv: Sequence[str] | None = None) -> None:
    parser = Parser(description=__doc__, epilog=f"Limit: {MAX_RUNS:,} runs.")
    parser.add_numeric_flag("--runs", int, 30, "number of seeds for each row")
    parser.add_numeric_flag("--seed", int, 0, "first seed")
    parser.run_command(compare_learners, argv)


if __name__ == "__main__":
    main()
