"""grade(): optimality, value gap and convergence episode of a greedy policy."""

import random
import unittest

import numpy as np

import demo
from demo import GridWorld, QLearningAgent
from tests.support import oracles
from tests.support.commands import SERPENTINE, call_and_capture, parse_arrows


def grade_policies(env, *policies, gamma=0.9, rewards=(0,)):
    """Grade a scripted run whose greedy policy after episode n is policies[n].

    `rewards` replaces the first episode returns. The printed report is under the key "report".
    """
    agent = QLearningAgent(env.n_states, 4, gamma=gamma)
    remaining_policies = list(policies)

    def load_next_policy():
        if remaining_policies:
            agent.q_table = np.eye(4)[remaining_policies.pop(0)]

    load_next_policy()
    agent.update = lambda *transition: None
    agent.end_episode = load_next_policy
    n_episodes = max(len(remaining_policies), len(rewards))
    history = demo.train_agent(env, agent, n_episodes, max_steps=1, verbose=False)
    history["episode_rewards"][: len(rewards)] = rewards
    result = demo.grade(env, agent, history)
    _, report, _ = call_and_capture(demo.print_grade, env, agent, result)
    return result | {"report": report}


class GradeTest(unittest.TestCase):
    def assert_fields(self, result, **expected):
        self.assertEqual({key: result[key] for key in expected}, expected)

    def test_path_steps_counts_transitions(self):
        env = GridWorld((1, 4), step_reward=-1, goal_reward=10)
        result = grade_policies(env, parse_arrows(">>>."))
        path = [(0, 0), (0, 1), (0, 2), (0, 3)]
        self.assert_fields(result, path=path, path_steps=3, outcome="goal", optimal=True)
        self.assertAlmostEqual(result["start_value"], 6.2)

    def test_policy_with_any_tied_action_is_optimal(self):
        for slip in (0, 0.2):
            for arrows in (">>v v>v >>.", "v>v vvv >>."):
                result = grade_policies(GridWorld(3, slip=slip), parse_arrows(arrows))
                self.assert_fields(result, optimal=True, optimal_cells=8)

    def test_actions_differing_by_rounding_error_are_tied(self):
        for arrows in (".<<.", ".<>."):  # in floating point, -0.1 - 0.2 < -0.3
            env = GridWorld.from_text("-0.2 . S -0.3")
            result = grade_policies(env, parse_arrows(arrows), gamma=1)
            self.assert_fields(result, optimal=True, optimal_cells=2)

    def test_suboptimal_action_off_path_is_listed_and_start_is_optimal(self):
        result = grade_policies(GridWorld(3), parse_arrows(">>v ^>v >>."))
        self.assert_fields(
            result, optimal=True, optimal_cells=7, free_cells=8, wrong_cells=[(1, 0)]
        )

    def test_detour_policy_reports_value_gap(self):
        env = GridWorld(2, goal=(0, 1), step_reward=-1, goal_reward=10)
        result = grade_policies(env, parse_arrows("v. >^"))
        self.assert_fields(result, optimal=False, converged_episode=None, outcome="goal")
        self.assertAlmostEqual(result["gap"], 10 - 6.2)
        self.assertRegex(
            result["report"],
            r"(?s)is not optimal from the start state \(true value 6.2,.*Gap +3.8\n",
        )

    def test_converged_episode_follows_last_suboptimal_policy(self):
        optimal = parse_arrows(">>.")
        suboptimal = parse_arrows("><.")
        for policies, expected_episode in [
            ([suboptimal, optimal, suboptimal, suboptimal, optimal, optimal], 4),
            ([optimal, optimal], 0),
            ([optimal, optimal, suboptimal], None),
        ]:
            result = grade_policies(GridWorld((1, 3)), *policies)
            self.assert_fields(result, converged_episode=expected_episode)

    def test_break_even_episode_requires_positive_mean_over_100_episodes(self):
        for rewards, expected_episode in [
            ([-1] * 100 + [1] * 99, 151),
            ([5] * 99, None),
            ([5] + [-1] * 150, None),
        ]:
            result = grade_policies(GridWorld((1, 2)), parse_arrows(">."), rewards=rewards)
            self.assert_fields(result, break_even_episode=expected_episode)

    def test_looping_policy_with_tiny_gap_is_not_optimal(self):
        for env, gamma in [(GridWorld(), 0.2), (GridWorld.from_text(SERPENTINE), 0.95)]:
            result = grade_policies(env, np.zeros(env.n_states, int), gamma=gamma)
            self.assertLess(result["gap"], 1e-8)
            self.assert_fields(result, optimal=False, outcome="loop", converged_episode=None)
            self.assertIn(env.start, result["wrong_cells"])
            self.assertRegex(result["report"], "(?s)is not optimal.*never terminates")

    def test_detour_policy_with_tiny_gap_is_not_optimal(self):
        env = GridWorld((2, 12), goal=(0, 11))
        result = grade_policies(env, parse_arrows("v>>>>>>>>>>. >^^^^^^^^^^^"), gamma=0.15)
        self.assertLess(result["gap"], 1e-6)
        self.assert_fields(result, optimal=False, outcome="goal", path_steps=13)

    def test_looping_policy_with_all_actions_tied_has_zero_value(self):
        env = GridWorld((1, 4), step_reward=0, goal_reward=1)
        result = grade_policies(env, parse_arrows("><>."), gamma=1)
        self.assert_fields(result, start_value=0, gap=1, optimal=False, optimal_cells=1)

    def test_nonterminating_policy_with_positive_step_reward_is_optimal(self):
        result = grade_policies(GridWorld(step_reward=10), parse_arrows("^" * 40 + "<" * 60))
        self.assert_fields(
            result, optimal=True, can_end=False, gap=0, free_cells=96, optimal_cells=94
        )
        self.assertRegex(result["report"], "(?s)policy is optimal.*never terminates")

    def test_report_for_run_shorter_than_window_omits_break_even(self):
        result = grade_policies(GridWorld((1, 2)), parse_arrows(">."), rewards=[5] * 50)
        self.assertNotIn("Mean return", result["report"])
        _, stdout, _ = call_and_capture(demo.train_agent, GridWorld(), QLearningAgent(100, 4), 50)
        self.assertIn("mean return of the last 50:", stdout)

    def test_verdict_for_undiscounted_update_shows_overestimate(self):
        class UndiscountedAgent(QLearningAgent):
            def future_value(self, state_idx):
                return super().future_value(state_idx) / self.gamma

        env = GridWorld()
        agent = UndiscountedAgent(100, 4, seed=0)
        history = demo.train_agent(env, agent, verbose=False)
        result = demo.grade(env, agent, history)
        self.assertIn("true value 40.6483, estimate 98.3", demo.verdict(result))

    def test_policy_entering_trap_or_exit_with_distant_goal_is_optimal(self):
        for symbol, outcome in {"H": "trap", "-1": "exit"}.items():
            text = f"{symbol} S . . . . G"
            env = GridWorld.from_text(text, step_reward=-1, goal_reward=1, trap_reward=-1)
            result = grade_policies(env, parse_arrows(".<<>>>."), gamma=1)
            self.assert_fields(result, optimal=True, outcome=outcome, start_value=-1)
            self.assertIn(f"terminates in the {outcome}", result["report"])

    def test_blocked_action_with_high_slip_is_optimal(self):
        result = grade_policies(GridWorld((1, 2), slip=0.9), parse_arrows("^."))
        self.assert_fields(result, optimal=True, outcome="loop")
        self.assertNotIn("loop", result["report"])
        self.assertRegex(result["report"], "goal +0.450000 +1.000000")

    def test_grade_of_random_policies_matches_linear_solver(self):
        rng = random.Random(4)
        optimality_results = set()
        for _ in range(80):
            rows = oracles.generate_map(rng, 5)
            slip = rng.choice([0, 0.3])
            env = GridWorld.from_text("\n".join(rows), slip=slip)
            oracle = oracles.LinearSolver(rows, 0.9, slip)
            optimal_q = oracle.compute_optimal_q()
            actions = [rng.randrange(4) if rng.random() < 0.2 else q.argmax() for q in optimal_q]
            policy = np.zeros(env.n_states, int)
            policy[oracle.indices] = actions
            values = oracle.evaluate_policy(np.eye(4)[:, actions])
            start_index = oracle.cells.index(env.start)
            expected_gap = optimal_q[start_index].max() - values[start_index]
            result = grade_policies(env, policy)
            self.assertAlmostEqual(result["gap"], expected_gap, delta=1e-6, msg=rows)
            self.assertEqual(result["optimal"], expected_gap < 1e-9, rows)
            optimality_results.add(result["optimal"])
        self.assertEqual(optimality_results, {True, False})


def find_converged_episode(oracle, start, snapshots):
    """Return the first episode from which all greedy policies in `snapshots` are optimal."""
    start_index = oracle.cells.index(start)
    optimum = oracle.compute_optimal_q()[start_index].max()
    converged_episode = None
    for episode, q_table in reversed(snapshots.items()):
        actions = q_table.argmax(axis=1)[oracle.indices]
        values = oracle.evaluate_policy(np.eye(4)[:, actions])
        if values[start_index] < optimum - 1e-11:
            break
        converged_episode = episode
    return converged_episode


class ConvergenceTest(unittest.TestCase):
    def test_converged_episode_matches_evaluation_after_every_episode(self):
        rng = random.Random(9)
        cases = [(demo.map_rows(GridWorld()), 0, 0.95, 450)]
        for _ in range(14):
            rows = oracles.generate_map(rng, 4)
            cases.append((rows, rng.choice([0, 0.1]), rng.choice([0.5, 0.9]), 120))
        distinct_episodes = set()
        for seed, (rows, slip, gamma, episodes) in enumerate(cases):
            env = GridWorld.from_text(rows, slip=slip, seed=seed)
            agent = QLearningAgent(env.n_states, 4, gamma=gamma, seed=seed)
            history = demo.train_agent(
                env, agent, episodes, verbose=False, snapshot_at=range(episodes + 1)
            )
            oracle = oracles.LinearSolver([row.replace("T", "H") for row in rows], gamma, slip)
            expected = find_converged_episode(oracle, env.start, history["q_table_snapshots"])
            actual = demo.grade(env, agent, history)["converged_episode"]
            self.assertEqual(actual, expected, rows)
            distinct_episodes.add(actual)
        self.assertGreater(len(distinct_episodes), 4)

    def test_converged_episode_is_none_when_history_mismatches_q_table(self):
        env = GridWorld()
        agent = QLearningAgent(100, 4, seed=0)
        history = demo.train_agent(env, agent, 5, verbose=False)
        agent.q_table = demo.value_iteration(env, agent.gamma)
        result = demo.grade(env, agent, history)
        self.assertEqual((result["optimal"], result["converged_episode"]), (True, None))


class ArgumentMismatchTest(unittest.TestCase):
    def test_grade_with_solution_for_other_env_or_gamma_recomputes_it(self):
        env = GridWorld()
        agent = QLearningAgent(100, 4)
        other_envs = [GridWorld(slip=0.1), GridWorld(start=(0, 1)), GridWorld(goal_reward=9)]
        solutions = [demo.AnswerKey(other_env, 0.95) for other_env in other_envs]
        for solution in [demo.AnswerKey(env, 0.9), *solutions]:
            result = demo.grade(env, agent, key=solution)
            self.assertAlmostEqual(result["optimum"], 40.648274, delta=5e-7)

    def test_grade_with_mismatched_q_table_shape_raises(self):
        for agent in (QLearningAgent(101, 4), QLearningAgent(100, 5)):
            self.assertRaisesRegex(ValueError, r"shape \(100, 4\)", demo.grade, GridWorld(), agent)
