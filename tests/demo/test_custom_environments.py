"""Customized environments are graded correctly, or raise NoExactAnswer."""

import io
import random
import threading
import unittest
from contextlib import redirect_stdout
from functools import partial
from types import MethodType

import numpy as np

import demo
from demo import GridWorld, QLearningAgent, Setting
from examples import coin
from examples.coin import CoinWorld
from examples.worlds import WORLDS
from tests.support import oracles
from tests.support.commands import CommandTest, TransitionTableEnv, call_and_capture

# Method overrides. Each has the signature (env, original bound method, *method arguments).


def apply_column_penalty(env, step, action):
    state, reward, done = step(action)
    if state[1] == 5:
        reward = -10
    return state, reward, done


def reset_and_clear_log(env, reset):
    env.log = []
    return reset()


def apply_one_time_bonus(env, step, action):
    state, reward, done = step(action)
    if state == (0, 5) and not env.log:
        env.log.append(state)
        reward += 20
    return state, reward, done


def log_next_state(env, step, action):
    state, reward, done = step(action)
    env.log.append(state)
    return state, reward, done


def require_waypoint(env, step, action):
    state, reward, done = log_next_state(env, step, action)
    if state == (9, 9) and (0, 9) not in env.log:
        reward = 1
    return state, reward, done


def apply_unreported_teleport(env, step, action):
    result = step(action)
    if env.state == (0, 2):
        env.state = (9, 7)
    return result


def apply_time_limit(env, step, action):
    state, reward, done = log_next_state(env, step, action)
    return state, reward, done or len(env.log) >= 100


def apply_repeated_action_bonus(env, step, action):
    env.log.append(action)
    state, reward, done = step(action)
    if env.log[-3:] == [action] * 3:
        reward += 1
    return state, reward, done


def print_and_log_step(env, step, action):
    print("step")
    return list(log_next_state(env, step, action))


def reset_to_other_state(env, reset):
    reset()
    env.state = (9, 0)
    return env.state


def reset_to_random_state(env, reset):
    reset()
    env.state = env.sample_start_state()
    return env.state


def reset_and_increase_goal_reward(env, reset):
    env.goal_reward += 1
    return reset()


def move_with_locked_door(env, move_outcome, probability, state, *offset):
    outcome = move_outcome(probability, state, *offset)
    if outcome[1] == (5, 4) and (0, 9) not in env.log:
        return probability, state, -0.1, False
    return outcome


def sample_wind(env, method, *args):
    """Override `step` or `transitions`: replace the action by "up" with probability 0.3."""
    *leading_args, action = args
    if env.rng.random() < 0.3:
        action = 0
    return method(*leading_args, action)


def sample_rare_reward(env, method, *args):
    """Override `step` or `move_outcome`: with low probability, the reward at (4, 4) is 200."""
    *leading_fields, state, reward, done = method(*args)
    is_step = len(args) == 1
    probability = 0.01 if is_step else 1e-6
    if state == (4, 4) and env.rng.random() < probability:
        reward = 200
    return (*leading_fields, state, reward, done)


# {case name: {method name: override}}. In each case `transitions` misdescribes the dynamics.
MODEL_MISMATCHES = {
    "rare reward in step": {"step": sample_rare_reward},
    "rare reward in move_outcome": {"move_outcome": sample_rare_reward},
    "column penalty": {"step": apply_column_penalty},
    "one-time bonus": {"step": apply_one_time_bonus, "reset": reset_and_clear_log},
    "required waypoint": {"step": require_waypoint, "reset": reset_and_clear_log},
    "teleport": {"step": apply_unreported_teleport},
    "wind in step": {"step": sample_wind},
    "time limit": {"step": apply_time_limit, "reset": reset_and_clear_log},
    "repeated action": {"step": apply_repeated_action_bonus, "reset": reset_and_clear_log},
    "other start state": {"reset": reset_to_other_state},
    "state argument ignored": {
        "transitions": lambda env, transitions, state, action: transitions(env.state, action)
    },
    "wind in transitions": {"transitions": sample_wind},
    "locked door": {
        "move_outcome": move_with_locked_door,
        "step": log_next_state,
        "reset": reset_and_clear_log,
    },
    "nonstationary reward": {"reset": reset_and_increase_goal_reward},
    "uniform sampling": {"pick_outcome": lambda env, original, outcomes: env.rng.choice(outcomes)},
    "outcome omitted": {"pick_outcome": lambda env, original, outcomes: original(outcomes[:2])},
}


def make_subclassed_env(overrides, **env_kwargs):
    """Return an instance of a GridWorld subclass that has `overrides` as methods."""

    def make_method(name):
        def call_override(env, *args):
            original = MethodType(getattr(GridWorld, name), env)
            return overrides[name](env, original, *args)

        return call_override

    methods = {name: make_method(name) for name in overrides}
    env_class = type("CustomEnv", (GridWorld,), methods)
    return env_class(seed=0, **env_kwargs)


def make_patched_env(overrides, **env_kwargs):
    """Return a GridWorld that has `overrides` as instance attributes."""
    env = GridWorld(seed=0, **env_kwargs)
    for name, override in overrides.items():
        method = partial(override, env, getattr(env, name))
        # deepcopy does not copy a lambda, so a copy of `env` still calls the original instance.
        setattr(env, name, lambda *args, method=method: method(*args))
    return env


ENV_FACTORIES = (make_subclassed_env, make_patched_env)


def train_new_agent(env, episodes=20):
    agent = QLearningAgent(env.n_states, len(env.action_space), seed=0)
    history = demo.train_agent(env, agent, episodes, verbose=False)
    return agent, history


def run_two_seeds(env, episodes=20, **kwargs):
    """Return the two runs of an experiment with a single setting."""
    settings = {0: Setting(training={"n_episodes": episodes})}
    return demo.run_experiment(env, settings, 2, **kwargs)[0]


class ModelMismatchTest(unittest.TestCase):
    def test_env_with_model_mismatch_trains_but_is_not_graded(self):
        base_solutions = {slip: demo.AnswerKey(GridWorld(slip=slip), 0.95) for slip in (0, 0.1)}
        for name, overrides in MODEL_MISMATCHES.items():
            for make_env in ENV_FACTORIES:
                with self.subTest(name, factory=make_env.__name__):
                    slip = 0.1 if "pick_outcome" in overrides else 0
                    env = make_env(overrides, slip=slip)
                    self.assertRaises(demo.NoExactAnswer, run_two_seeds, env)
                    agent, history = train_new_agent(env, 3)
                    for solution in (None, base_solutions[slip]):
                        with self.assertRaises(demo.NoExactAnswer):
                            demo.grade(env, agent, history, solution)

    def test_grade_with_solution_computed_before_patch_raises(self):
        env = GridWorld()
        solution = demo.AnswerKey(env, 0.95)
        env.step = partial(apply_column_penalty, env, env.step)
        agent, history = train_new_agent(env)
        self.assertRaises(demo.NoExactAnswer, demo.grade, env, agent, history, solution)

    def test_mismatch_error_reports_transition_both_outcomes_and_hint(self):
        env = make_subclassed_env({"step": apply_column_penalty})
        agent, history = train_new_agent(env)
        pattern = (
            r"step\(\d\) in state \(\d, \d\) returned \(\(\d, 5\), -10, "
            r".*lists \(\(\d, 5\), -(0.1|50)"
            r".*move_outcome.*examples/coin.py"
        )
        for function in (demo.grade, *demo.RUN_FIGURES.values()):
            with self.assertRaisesRegex(ValueError, pattern):
                function(env, agent, history)

    def test_run_experiment_with_mismatch_after_env_check_raises(self):
        def apply_delayed_penalty(env, step, action):
            env.step_count += 1
            if env.step_count > 20_000:
                return apply_column_penalty(env, step, action)
            return step(action)

        def add_delayed_wall(env, step, action):
            env.step_count += 1
            env.walls = {(4, 4)} if env.step_count > 20_000 else set()
            return step(action)

        for override in (apply_delayed_penalty, add_delayed_wall):
            env = make_subclassed_env({"step": override})
            env.step_count = 0
            self.assertAlmostEqual(demo.AnswerKey(env, 0.95).optimum, 40.648274, delta=5e-7)
            self.assertRaises(demo.NoExactAnswer, run_two_seeds, env, 1000)

    def test_unsupported_env_raises_error_with_cause(self):
        tabular_env = TransitionTableEnv({0: [[(1, 0, 1, True)]]})
        self.assertRaisesRegex(ValueError, "has no 'reset'", run_two_seeds, tabular_env)
        for attribute, value, message in [
            ("lock", threading.Lock(), "cannot copy the attribute 'lock'"),
            ("action_space", (3, 2, 1, 0), "0, 1, 2"),
            ("get_state_index", lambda state: state[0], "its own index"),
            ("start", (0, 0, False), "its own index"),
            ("start", ((0, 0), False), "is not in the 10x10 grid"),
        ]:
            env = GridWorld()
            setattr(env, attribute, value)
            self.assertRaisesRegex(ValueError, message, demo.AnswerKey, env, 0.9)


class ConsistentEnvTest(unittest.TestCase):
    def test_grade_with_logging_step_matches_base_env_and_preserves_state(self):
        base_env = GridWorld(slip=0.2, seed=0)
        expected = demo.grade(base_env, *train_new_agent(base_env))
        for make_env in ENV_FACTORIES:
            env = make_env({"step": print_and_log_step}, slip=0.2)
            env.log = []
            with redirect_stdout(io.StringIO()):
                agent, history = train_new_agent(env)
            state_before = (list(env.log), env.state, env.done, env.rng.getstate())
            self.assertEqual(call_and_capture(demo.grade, env, agent, history), (0, "", ""))
            self.assertEqual(demo.grade(env, agent, history), expected)
            status, _, _ = call_and_capture(run_two_seeds, env, jobs=2)
            self.assertEqual(status, 0)
            self.assertEqual((env.log, env.state, env.done, env.rng.getstate()), state_before)

    def test_run_experiment_with_random_reset_grades_from_start_state(self):
        for make_env in ENV_FACTORIES:
            run, _ = run_two_seeds(make_env({"reset": reset_to_random_state}))
            self.assertAlmostEqual(run["optimum"], 40.648274, delta=5e-7)

    def test_check_env_on_valid_envs_has_no_false_positive(self):
        rng = random.Random(3)
        envs = [env_class(slip=0.1, seed=0) for env_class in WORLDS.values()]
        for seed in range(20):
            slip = rng.choice([0.002, 0.1, 1, rng.random()])
            envs.append(GridWorld.from_text(oracles.generate_map(rng), slip=slip, seed=seed))
        for env in envs:
            self.assertTrue(demo.is_same_model(demo.check_env(env), demo.read_model(env)))

    def test_grade_after_env_edit_uses_current_dynamics(self):
        env = GridWorld((1, 3))
        agent, _ = train_new_agent(env)
        stale_solution = demo.AnswerKey(env, 0.95)
        env.goal_reward = 10
        result = demo.grade(env, agent, key=stale_solution)
        self.assertAlmostEqual(result["optimum"], -0.1 + 0.95 * 10)

    def test_grade_with_custom_symbol_reports_goal_and_preserves_q_table(self):
        env = GridWorld((1, 2))
        env.symbol = lambda cell: "C"
        agent = QLearningAgent(2, 4)
        q_table = np.array([[0, 0, 0, 1]] * 2)
        agent.q = q_table
        self.assertEqual(demo.grade(env, agent)["outcome"], "goal")
        self.assertIs(agent.q, q_table)

    def test_random_starts_after_class_attribute_edit_cover_reachable_states(self):
        class GatedEnv(GridWorld):
            closed_cells = set()

            def move_outcome(self, probability, state, *offset):
                outcome = super().move_outcome(probability, state, *offset)
                if outcome[1] in self.closed_cells:
                    return probability, state, -1, False
                return outcome

        env = GatedEnv((2, 4), goal=[], random_starts=True, seed=0)
        for closed_cells in [set(), {(0, 2), (1, 2)}, {(0, 2)}, {(0, 1), (1, 0)}, set()]:
            GatedEnv.closed_cells = closed_cells
            self.assertEqual({env.reset() for _ in range(200)}, set(env.states()))


class StateVariablesTest(CommandTest):
    """CoinWorld has the states (row, col, coin collected)."""

    def test_coin_env_optimum_matches_known_value(self):
        self.assertAlmostEqual(demo.AnswerKey(CoinWorld(), 0.95).optimum, 56.938399, delta=5e-7)

    def test_coin_env_supports_training_grading_plots_and_experiments(self):
        env = CoinWorld.from_text(["S.G", "...", "..."], random_starts=True, seed=0)
        env.coin = (2, 0)
        agent, history = train_new_agent(env, 2000)
        agent.q_table = demo.value_iteration(env, 0.95)
        agent.q[env.get_state_index((2, 2, False))] = [0, 1, 0, 0]
        result = demo.grade(env, agent, history)
        self.assertAlmostEqual(result["start_value"], 95.925656, delta=5e-7)
        actual = [result[key] for key in ("optimal", "path_steps", "outcome", "wrong_cells")]
        self.assertEqual(actual, [True, 6, "goal", [(2, 2, False)]])
        _, stdout, _ = call_and_capture(demo.print_grade, env, agent, result)
        self.assertIn("(1, 0, False)", stdout)
        figures = [plot(env, agent, history) for plot in demo.RUN_FIGURES.values()]
        self.assertEqual(figures[2].axes[1].lines[0].get_xydata().tolist(), [[2, 2]])
        _, run = run_two_seeds(env, jobs=2)
        self.assertAlmostEqual(run["optimum"], 95.925656, delta=5e-7)

    def test_select_displayed_states_without_initial_variables_uses_nearest_state(self):
        env = CoinWorld((1, 4))
        env.coin = (0, 1)
        expected = [(0, 0, False), (0, 1, True), (0, 2, True)]
        self.assertEqual(demo.select_displayed_states(env, demo.read_model(env)), expected)

    def test_coin_command_plots_one_map_per_variable_value(self):
        self.assertIn("V* is 56.938399", self.run_main(coin.main))
        uncollected_ax, _, path_ax, collected_ax, _ = self.figures[0].axes
        self.assertIn("False", uncollected_ax.get_xlabel())
        self.assertIn("True", collected_ax.get_xlabel())
        uncollected_value = uncollected_ax.images[0].get_array()[0, 0]
        collected_value = collected_ax.images[0].get_array()[0, 0]
        self.assertGreater(uncollected_value, collected_value)
        self.assertEqual(path_ax.lines[0].get_xydata()[-1].tolist(), [9, 9])
