"""Task 5, run_episode.

The environment follows a script and records the student's actions. The autograder replays those
actions, so the result does not depend on how the student draws random numbers.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import cycle, islice, product
from random import Random
from statistics import fmean

import numpy as np

from .action_selection import ActionCase, as_action
from .case import SAMPLE_VALUES, TaskCase
from .comparison import Table, as_number, format_values, is_close, is_plausible
from .td_updates import UpdateCase

Transition = tuple[int, float, bool]  # (next_state, reward, done)
MAX_EXTRA_STEPS = 20  # beyond max_steps, before the environment raises
MAX_DISPLAYED_STEPS = 12


class ScriptedEnv:
    """An environment that cycles through `script`, whatever the actions. Students import it."""

    def __init__(self, start: int, script: list[Transition]) -> None:
        self.start = start
        self.script = script

    def reset(self) -> int:
        self.transitions = cycle(self.script)
        return self.start

    def step(self, action: int) -> Transition:
        return next(self.transitions)


class RecordingEnv(ScriptedEnv):
    """The `env` that the student's function gets. It records the episode."""

    def __init__(self, episode: "EpisodeCase") -> None:
        super().__init__(episode.start, episode.script)
        self.episode = episode
        self.q = np.array(episode.q)
        self.previous_q = episode.q  # before the last step
        self.total = 0.0
        self.actions: list[int] = []
        self.updates: list[UpdateCase] = []  # filled by replay_actions only

    def step(self, action: int) -> Transition:
        if len(self.actions) > self.episode.repeats * (self.episode.max_steps + MAX_EXTRA_STEPS):
            raise RuntimeError("env.step() was called many more times than max_steps")
        self.actions.append(as_action(action, self.q.shape[1]))
        self.previous_q = self.q.tolist()
        return super().step(action)


@dataclass
class EpisodeCase(TaskCase):
    start: int
    script: list[Transition]  # repeats after its last transition
    q: Table
    epsilon: float
    alpha: float
    gamma: float
    max_steps: int
    repeats: int = 1  # calls of the function that share q and rng
    array_name = "q"
    rng_source = "random.Random(0)"

    def replay_actions(self, actions: list[int]) -> RecordingEnv:
        """Run the reference episode, with the student's actions wherever those are valid."""
        expected = RecordingEnv(self)
        actual_actions = iter(actions)
        for _ in range(self.repeats):
            state = expected.reset()
            for _ in range(self.max_steps):
                q = expected.q.tolist()
                greedy_actions = ActionCase(q[state], 0).greedy_actions
                action = next(actual_actions, greedy_actions[0])
                if self.epsilon == 0 and action not in greedy_actions:
                    action = greedy_actions[0]
                next_state, reward, done = expected.step(action)
                update = UpdateCase(
                    q, state, action, reward, next_state, None, done, self.alpha, self.gamma
                )
                expected.updates.append(update)
                expected.q[state, action] = update.new_value
                expected.total += reward
                state = next_state
                if done:
                    break
        return expected

    def is_epsilon_greedy(self, expected: RecordingEnv) -> bool:
        """Test the action counts of a replay against the epsilon-greedy probabilities."""
        rows = [
            ActionCase(step.q[step.state], self.epsilon).compute_expected()
            for step in expected.updates
        ]
        return all(
            is_plausible(expected.actions.count(action), len(rows), fmean(probabilities))
            for action, probabilities in enumerate(zip(*rows, strict=True))
        )

    def call_function(self, function: Callable) -> RecordingEnv:
        env = RecordingEnv(self)
        rng = Random(0)
        for _ in range(self.repeats):
            total = function(env, env.q, self.epsilon, self.alpha, self.gamma, self.max_steps, rng)
            env.total += as_number(total)
        return env

    def is_correct(self, actual: RecordingEnv) -> bool:
        expected = self.replay_actions(actual.actions)
        same_values = is_close(actual.total, expected.total) and is_close(actual.q, expected.q)
        return (
            actual.actions == expected.actions and same_values and self.is_epsilon_greedy(expected)
        )

    @property
    def mistakes(self) -> dict:
        *transitions, (last_state, last_reward, _) = islice(
            cycle(self.script), max(self.max_steps, 1)
        )
        return {
            "You tell the update that the episode has ended when it was only truncated.": (
                replace(self, script=[*transitions, (last_state, last_reward, True)])
            ),
            "You allow one step more than max_steps.": replace(self, max_steps=self.max_steps + 1),
            "You allow one step fewer than max_steps.": replace(self, max_steps=self.max_steps - 1),
            "You give q_update alpha and gamma in the wrong order.": (
                replace(self, alpha=self.gamma, gamma=self.alpha)
            ),
            "Your episode does not change the array q that it was given.": replace(self, alpha=0),
        }

    @property
    def conditions(self) -> dict:
        steps = self.replay_actions([]).updates
        return {
            "the episode ends with done": steps[-1].done,
            "the episode is truncated at max_steps": not steps[-1].done,
            "the episode has more than one step": len(steps) > self.repeats,
            "a step stays in its state": any(step.state == step.next_state for step in steps),
            "the first state is not 0": self.start != 0,
            "epsilon is above 0": self.epsilon > 0,
        }

    def get_hints(self, actual: RecordingEnv) -> dict:
        expected = self.replay_actions(actual.actions)
        same_steps = actual.actions == expected.actions
        same_length = len(actual.actions) == len(expected.actions)
        wrong_q = not is_close(actual.q, expected.q)
        return {
            "Every episode repeats the same draws. Use rng as it is, and never seed it.": (
                self.repeats > 1 and len(set(actual.actions)) == 1
            ),
            "You keep taking steps after the episode has ended.": (
                expected.updates[-1].done and len(actual.actions) > len(expected.actions)
            ),
            "Your steps and q are correct, but not your total, the undiscounted sum of rewards.": (
                same_steps and not wrong_q and not is_close(actual.total, expected.total)
            ),
            "q goes wrong only on the last step of an episode.": (
                same_steps and wrong_q and is_close(actual.previous_q, expected.previous_q)
            ),
            "Only the first state's row of q changes. Do you set state to next_state?": (
                set(np.nonzero(actual.q != self.q)[0]) == {self.start} and wrong_q
            ),
            "Your actions do not follow task 2. Choose each from the row of the current state, "
            "with epsilon, after the update of the step before.": (
                same_length and not (same_steps and self.is_epsilon_greedy(expected))
            ),
            "Your q does not match these transitions. Check the calls of q_update.": (
                same_length and wrong_q
            ),
        }

    def explain_expected(self, actual: RecordingEnv | None) -> str:
        expected = self.replay_actions(actual.actions if actual else [])
        if len(expected.actions) > MAX_DISPLAYED_STEPS:
            probabilities = format_values(ActionCase(self.q[0], self.epsilon).compute_expected())
            return f"{len(expected.actions)} steps, with action probabilities {probabilities}"
        steps = [update.explain_expected(None) for update in expected.updates]
        return "\n".join([*steps, self.format_actual(expected)])

    def format_actual(self, actual: RecordingEnv) -> str:
        actions = f"actions {actual.actions}"
        if len(actual.actions) > MAX_DISPLAYED_STEPS:
            actions = f"the actions 0, 1, ... are taken {np.bincount(actual.actions)} times"
        if self.repeats > 1:
            actions = f"in {self.repeats} calls with the same q and rng, {actions}"
        return f"{actions}, total {format_values(actual.total)}, q = {format_values(actual.q)}"

    def format_arguments(self) -> dict:
        sources = super().format_arguments()
        env = f"ScriptedEnv({sources.pop('start')}, {sources.pop('script')})"
        return {"env": env, **sources}

    def sample_case(self, rng: Random) -> TaskCase:
        script = [
            (rng.randrange(3), rng.choice(SAMPLE_VALUES), rng.random() < 0.3) for _ in range(4)
        ]
        q = [[rng.random(), rng.random()] for _ in range(3)]
        epsilon = rng.choice([0.0, 0.5])
        return EpisodeCase(rng.randrange(3), script, q, epsilon, 0.3, 0.9, rng.randint(1, 4))


def generate_cases(rng: Random) -> list:
    scripts = [
        [(1, 5.0, True)],
        [(1, 1.0, False), (0, 6.0, True)],
        [(0, -8.0, False), (1, 0.0, False)],  # the first update changes the greedy action
    ]
    q = [[2.0, 3.0], [8.0, 4.0]]
    cases = []
    for epsilon, max_steps, script in product([0.0, 1.0], [1, 2, 3], scripts):
        cases.append(EpisodeCase(max_steps // 3, script, q, epsilon, 0.25, 0.5, max_steps))
    # Long episodes test the exploration rate and tie-breaking. The tiny alpha keeps the action
    # probabilities constant.
    continuing_case = EpisodeCase(
        0, [(0, 0.0, False)], [[2.0, 9.0, 3.0, 1.0]], 0.5, 1e-9, 0.9, 1500
    )
    cases += [
        continuing_case,
        replace(continuing_case, epsilon=0.0, max_steps=500),
        replace(continuing_case, epsilon=0.0, q=[[0.0, 0.0]], max_steps=100),
        replace(continuing_case, script=[(0, 0.0, True)], max_steps=1, repeats=200),
    ]
    for epsilon in [0.0, 0.5] * 8:
        script = [
            (rng.randrange(4), rng.randint(-600, 600) / 4, rng.random() < 0.15) for _ in range(12)
        ]
        # These values are not rounded, so that rounding errors cannot make or break a tie.
        q = [[rng.uniform(-20, 20) for _ in range(5)] for _ in range(4)]
        cases.append(
            EpisodeCase(rng.randrange(4), script, q, epsilon, 0.3, 0.9, rng.randint(2, 12))
        )
    return cases
