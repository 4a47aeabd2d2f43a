"""The window's session, controller and status text, without rendering."""

import math
import re
import unittest
from functools import partial
from unittest import mock

import numpy as np

import demo
from examples import agents
from examples.common import cli
from examples.play import status_text
from examples.play.__main__ import make_controller, make_parser
from examples.play.session import Session
from tests.support.commands import MAPS

UP, DOWN, LEFT, RIGHT = range(4)
ONE_STEP_TD_AGENTS = [
    "q-learning",
    "sarsa",
    "expected-sarsa",
    "dyna-q",
    "sarsa-lambda",
    "shrinking-alpha",
]


def create_controller(*argv):
    """Return the controller for `argv`, without a frame timeout, so that it is deterministic."""
    parsed_args = []
    cli.run_command(make_parser(), parsed_args.append, [str(argument) for argument in argv])
    controller = make_controller(parsed_args[0])
    controller.frame_timeout_seconds = math.inf
    return controller


def create_session(*argv):
    return create_controller(*argv).session


def create_custom_session(agent_class, *argv):
    with mock.patch.dict(agents.AGENTS, custom=agent_class):
        return create_session("--agent", "custom", *argv)


def take_steps(session, *actions):
    """Take `actions` as the user, and return the status lines of the last step."""
    for action in actions:
        session.take_user_step(action)
    return status_text.format_step(session)


def get_rejection_notice(env, gamma):
    """Return the notice that quotes the solver's error for `gamma`."""
    try:
        demo.AnswerKey(env, gamma)
    except demo.InputError as error:
        return f"Not changed: {error}."
    raise AssertionError(f"AnswerKey accepted {gamma=}, expected InputError")


class StepTest(unittest.TestCase):
    def test_session_with_default_map_file_has_default_env(self):
        session = create_session("--map", MAPS / "default.txt")
        self.assertEqual(str(session.env), str(demo.GridWorld()))

    def test_agent_step_for_every_agent_matches_train_agent(self):
        argv = ["--slip", 0.3, "--max-steps", 9, "--epsilon-decay", 0.9, "--random-starts"]
        for name in agents.AGENTS:
            with self.subTest(agent=name):
                session = create_session(*argv, "--agent", name)
                reference = create_session(*argv, "--agent", name)
                reference.env.reseed(0)
                history = demo.train_agent(reference.env, reference.agent, 30, 9, verbose=False)
                while session.episode <= 30:
                    session.take_agent_step()
                    status_text.format_step(session)
                self.assertIn(9, history["episode_lengths"])
                self.assertEqual(session.total_steps, sum(history["episode_lengths"]))
                self.assertEqual(session.agent.epsilon, reference.agent.epsilon)
                np.testing.assert_array_equal(session.agent.q, reference.agent.q)

    def test_step_text_when_random_action_is_greedy_reports_exploration(self):
        session = create_session("--epsilon", 0.5, "--epsilon-decay", 1)
        q_table = mock.MagicMock()
        q_table.__getitem__.return_value = np.array([0, 0, 0, 1])
        original_choose_action = session.agent.choose_action

        def choose_action(state_idx):
            with mock.patch.object(session.agent, "q", q_table):
                return original_choose_action(state_idx)

        session.agent.choose_action = choose_action
        observed = set()
        for _ in range(200):
            q_table.reset_mock()
            session.take_agent_step()
            explored = not q_table.__getitem__.called  # only greedy selection reads the Q-table
            self.assertEqual("exploratory" in session.step_text, explored)
            observed.add((explored, session.updates[0].transition.action == RIGHT))
        self.assertEqual(observed, {(True, True), (True, False), (False, True)})

    def test_step_text_with_edited_choose_action_reports_no_exploration(self):
        def choose_action(agent, state_idx):
            return agent.rng.choices(range(4), weights=np.exp(agent.q[state_idx]))[0]  # softmax

        with mock.patch.object(demo.QLearningAgent, "choose_action", choose_action):
            session = create_session("--epsilon", 1)
            session.take_agent_step()
        self.assertIn("selected by the agent", session.step_text)

    def test_step_text_after_slip_reports_slip(self):
        lines = take_steps(create_session("--slip", 1), RIGHT)
        self.assertIn("right from (0, 0) slipped to", lines[0])

    def test_user_steps_through_key_and_door_terminate_episode(self):
        session = create_session("--world", "key-door")
        self.assertIn("down from (2, 0) to (3, 6)", take_steps(session, DOWN, DOWN, DOWN)[0])
        take_steps(session, UP, RIGHT, RIGHT, RIGHT, RIGHT, DOWN)
        expected = "Episode 1 terminated after 9 steps, with undiscounted return 99.2."
        self.assertEqual(session.episode_text, expected)

    def test_handle_key_with_diagonal_keys_takes_diagonal_actions(self):
        controller = create_controller("--world", "windy-kings")
        cases = [("pageup", (2, 1)), ("pagedown", (3, 2)), ("end", (4, 1)), ("home", (3, 0))]
        for key, expected_state in cases:
            controller.handle_key(key)
            self.assertEqual(controller.session.env.state, expected_state)

    def test_handle_key_without_intervening_frames_applies_every_key(self):
        controller = create_controller()
        for key in ["e", "E", "right"]:
            controller.handle_key(key)
        self.assertIn("(episode 3): right from (0, 0)", controller.session.step_text)

    def test_run_episode_after_frame_timeout_can_be_paused(self):
        controller = create_controller("--world", "teleport", "--max-steps", 1_000_000)
        controller.frame_timeout_seconds = 0
        controller.handle_key("e")
        controller.run_due_steps(1)
        controller.handle_key("r")
        controller.run_due_steps(1)
        self.assertEqual(controller.session.total_steps, 2)  # one on the key, one in the frame


class UpdateTextTest(unittest.TestCase):
    def test_update_text_for_self_transition_uses_values_before_update(self):
        session = create_session("--alpha", 0.5, "--gamma", 0.9)
        session.agent.q[0] = [-2, -5, -5, -5]
        expected = [
            "TD target = r + γ * max Q(s', ·) = -0.1 + 0.9 * (-2) = -1.9",
            "TD error = TD target - Q(s, a) = -1.9 - (-2) = 0.1",
            "Q((0, 0), up) ← Q(s, a) + α * TD error = -2 + 0.5 * 0.1 = -1.95",
        ]
        self.assertEqual(take_steps(session, UP)[1:], expected)

    def test_update_text_on_termination_drops_bootstrap_term(self):
        session = create_session("--initial-q", 10)
        expected = [
            "TD target = r (s' is terminal) = -50",
            "TD error = TD target - Q(s, a) = -50 - 10 = -60",
            "Q((0, 3), down) ← Q(s, a) + α * TD error = 10 + 0.1 * (-60) = 4",
        ]
        self.assertEqual(take_steps(session, RIGHT, RIGHT, RIGHT, DOWN)[1:], expected)

    def test_update_text_on_truncation_keeps_bootstrap_term(self):
        session = create_session("--initial-q", 10, "--max-steps", 1)
        self.assertIn("= -0.1 + 0.95 * 10 = 9.4", take_steps(session, RIGHT)[1])
        self.assertIn("truncated at the step limit", session.episode_text)
        self.assertEqual(session.env.state, (0, 0))

    def test_update_text_for_expected_sarsa_uses_epsilon_before_decay(self):
        session = create_session("--agent", "expected-sarsa", "--epsilon", 0.2, "--max-steps", 1)
        session.agent.q[1] = [0, 20, 0, 0]
        self.assertIn("future_value(s') = -0.1 + 0.95 * 17 = 16.05", take_steps(session, RIGHT)[1])
        self.assertLess(session.agent.epsilon, 0.2)

    def test_sarsa_update_with_user_actions_waits_for_next_action(self):
        for agent_class in (agents.SarsaAgent, partial(agents.NStepSarsaAgent, n=1)):
            env = demo.GridWorld.from_text(["S . +10", ". # -10", ". . ."], step_reward=-1)
            agent = agent_class(9, 4, alpha=0.5, gamma=0.5, epsilon_init=0, seed=0)
            session = Session(env, agent, 100)
            self.assertIn("waits for the next action", take_steps(session, RIGHT, RIGHT, RIGHT)[-1])
            self.assertEqual(agent.q[0, RIGHT], -0.5)
            take_steps(session, LEFT)
            self.assertEqual(agent.q[0, RIGHT], -0.75)

    def test_update_text_for_sarsa_names_next_action_of_user_or_agent(self):
        session = create_session("--agent", "sarsa", "--epsilon", 0)
        session.agent.q[0] = [0, 0, 0, 5]
        session.agent.q[1] = [1, 2, 3, 20]
        session.take_agent_step()
        self.assertIn("Q(s', left) = -0.1 + 0.95 * 3", take_steps(session, LEFT)[1])
        session.take_agent_step()
        step_line, target_line, *_ = status_text.format_step(session)
        self.assertIn("right from (0, 0)", step_line)
        self.assertIn("Q(s', right) = -0.1 + 0.95 * 4.775", target_line)

    def assert_equations_match_q_table(self, session, old_q_table):
        """Evaluate the last step's equations, and compare their operands with the Q-table."""
        lines = status_text.format_step(session)
        equations = [line.split(" = ") for line in lines if " = " in line]
        self.assertEqual(len(equations), 3 * len(session.updates))
        for index, update in enumerate(session.updates):
            target, error, assignment = equations[3 * index : 3 * index + 3]
            self.assertEqual(error[-2].split()[0], target[-1])
            self.assertEqual(error[-2].split()[-1].strip("()"), assignment[-2].split()[0])
            self.assertEqual(assignment[-2].split()[-1].strip("()"), error[-1])
            evaluable = [error, assignment]
            if not update.transition.done:
                evaluable.append(target)
            for *_, expression, result in evaluable:
                self.assertAlmostEqual(eval(expression), float(result), delta=1e-3)
            if len(session.updates) == 1:
                entry = update.transition[:2]
                self.assertEqual(assignment[-2].split()[0], f"{old_q_table[entry]:z.6g}")
                self.assertEqual(assignment[-1], f"{session.agent.q[entry]:z.6g}")

    def test_update_text_for_one_step_td_agents_matches_q_table(self):
        for name in ONE_STEP_TD_AGENTS:
            argv = ["--planning-steps", 0] if name == "dyna-q" else []
            session = create_session("--agent", name, "--slip", 0.2, "--max-steps", 12, *argv)
            update_count = 0
            for step in range(200):
                old_q_table = session.agent.q.copy()
                if step % 3:
                    session.take_agent_step()
                else:
                    session.take_user_step(step % 4)
                self.assert_equations_match_q_table(session, old_q_table)
                update_count += len(session.updates)
            self.assertGreaterEqual(update_count, 199)

    def test_update_text_for_dyna_q_separates_direct_and_planning_updates(self):
        session = create_session("--agent", "dyna-q", "--planning-steps", 2, "--alpha", 0.5)
        expected = [
            "TD error = TD target - Q(s, a) = -0.1 - 0 = -0.1",
            "Q((0, 0), right) ← Q(s, a) + α * TD error = 0 + 0.5 * (-0.1) = -0.05",
            "1 further Q-value changed",
            "Q((0, 0), right) -0.05 → -0.0875",
        ]
        self.assertEqual(take_steps(session, RIGHT)[2:], expected)

    def test_update_text_for_monte_carlo_lists_changes_at_episode_end(self):
        session = create_session("--agent", "monte-carlo", "--gamma", 0.5)
        self.assertEqual(take_steps(session, DOWN, DOWN, RIGHT, RIGHT)[1], "0 Q-values changed")
        _, summary, changes = take_steps(session, RIGHT)
        self.assertEqual(summary, "5 Q-values changed. The 3 largest changes:")
        self.assertIn("Q((2, 2), right) 0 → 10;  Q((2, 1), right) 0 → 4.99;", changes)

    def test_update_text_with_overridden_future_value_omits_max_label(self):
        class PessimisticAgent(demo.QLearningAgent):
            def future_value(self, state_idx):
                return min(self.q[state_idx])  # equals the max in a Q-table of zeros

        session = create_custom_session(PessimisticAgent)
        self.assertIn("γ * future_value(s') = -0.1 + 0.95 * 0", take_steps(session, RIGHT)[1])

    def test_update_text_for_sarsa_subclass_with_bonus_omits_q_label(self):
        class BonusSarsaAgent(agents.SarsaAgent):
            def future_value(self, state_idx):
                return super().future_value(state_idx) + 1

        lines = take_steps(create_custom_session(BonusSarsaAgent), RIGHT, LEFT)
        self.assertIn("γ * future_value(s') = -0.1 + 0.95 * 1 = 0.85", lines[1])

    def test_update_text_with_edited_future_value_shows_its_result(self):
        session = create_session()
        session.agent.future_value = lambda state_idx: 2
        self.assertIn("γ * future_value(s') = -0.1 + 0.95 * 2", take_steps(session, RIGHT)[1])

    def test_update_text_with_edited_update_lists_change_without_equations(self):
        def update(agent, state_idx, action, *args):
            agent.q[state_idx, action] = 7

        with mock.patch.object(demo.QLearningAgent, "update", update):
            self.assertEqual(take_steps(create_session(), RIGHT)[2], "Q((0, 0), right) 0 → 7")

    def test_update_text_for_subclass_shows_its_temporary_alpha(self):
        class HalvedAlphaAgent(demo.QLearningAgent):
            def update(self, *args):
                self.alpha /= 2
                super().update(*args)
                self.alpha *= 2

        lines = take_steps(create_custom_session(HalvedAlphaAgent), RIGHT)
        self.assertIn("= 0 + 0.05 * (-0.1) = -0.005", lines[3])

    def test_update_text_for_subclass_with_shaped_reward_lists_change_without_equations(self):
        class ShapingAgent(demo.QLearningAgent):
            def update(self, state_idx, action, reward, next_state_idx, done):
                super().update(state_idx, action, reward + 1, next_state_idx, done)

        lines = take_steps(create_custom_session(ShapingAgent), RIGHT)
        self.assertEqual(lines[1:], ["1 Q-value changed", "Q((0, 0), right) 0 → 0.09"])

    def test_update_text_for_subclass_bypassing_super_lists_change(self):
        class DirectCallAgent(demo.QLearningAgent):
            def update(self, *args):
                demo.QLearningAgent.update(self, *args)

        lines = take_steps(create_custom_session(DirectCallAgent), RIGHT)
        self.assertEqual(lines[1:], ["1 Q-value changed", "Q((0, 0), right) 0 → -0.01"])

    def test_trace_update_while_running_leaves_classes_and_other_agents_unchanged(self):
        other_agent = demo.QLearningAgent(1, 4, epsilon_init=0)
        other_agent.q[0, DOWN] = 1
        expected_methods = dict(vars(demo.QLearningAgent))
        observed = []

        class ObservingAgent(agents.SarsaAgent):
            def future_value(self, state_idx):
                observed.append((dict(vars(demo.QLearningAgent)), other_agent.choose_action(0)))
                return super().future_value(state_idx)

        session = create_custom_session(ObservingAgent)
        expected_attributes = set(vars(session.agent))
        self.assertIn("Q(s', left)", take_steps(session, RIGHT, LEFT)[1])
        self.assertEqual(observed, [(expected_methods, DOWN)])
        self.assertIs(type(session.agent), ObservingAgent)
        self.assertEqual(set(vars(session.agent)), expected_attributes)


class EditTest(unittest.TestCase):
    def test_handle_click_with_rejected_edit_changes_nothing(self):
        cases = [
            ([], (0, 0), "fixed"),
            ([], (2, 3), "fixed"),
            ([], (2, 2), "no goal"),
            (["--map", MAPS / "russell-norvig.txt"], (0, 3), "fixed"),
            (["--world", "cliff"], (3, 4), "fixed"),
            (["--world", "teleport"], (4, 1), "fixed"),
            (["--world", "key-door"], (2, 3), "fixed"),
            (["--world", "key-door"], (2, 10), "no goal"),
        ]
        for argv, cell, cause in cases:
            with self.subTest(argv=argv, cell=cell):
                controller = create_controller(*argv)
                session = controller.session
                expected = (str(session.env), session.solution)
                controller.handle_click(cell, 1)
                self.assertRegex(controller.notice, f"Not changed: .*{cause}")
                self.assertEqual((str(session.env), session.solution), expected)

    def test_handle_slider_with_unsolvable_gamma_changes_nothing(self):
        positive_reward = create_controller("--step-reward", 1)
        corridor = create_controller()
        corridor.session.env = demo.GridWorld.from_text("S" + "." * 150 + "G")
        for controller, gamma in [(positive_reward, 1.0), (corridor, 0.01)]:  # unbounded; underflow
            session = controller.session
            solution = session.solution
            controller.handle_slider("gamma", gamma)
            self.assertEqual(controller.notice, get_rejection_notice(session.env, gamma))
            self.assertEqual((session.agent.gamma, session.solution), (0.95, solution))

    def test_policy_evaluation_after_edit_uses_edited_env(self):
        session = create_session("--gamma", 1, "--step-reward", -1)
        session.agent.q[[0, 4], DOWN] = 1
        session.agent.q[[8, 9, 10], RIGHT] = 1
        expected_by_symbol = {
            "#": "not optimal from the start state (value = -inf, V* = 96)",
            "T": "not optimal from the start state (value = -52, V* = 96)",
            ".": "is optimal from the start state (value = V* = 96)",
        }
        for symbol, expected in expected_by_symbol.items():
            session.edit_cell((2, 1), 1)
            self.assertEqual(session.env.symbol((2, 1)), symbol)
            self.assertIn(expected, status_text.format_policy_evaluation(session))

    def test_edit_cell_in_continuing_task_is_accepted(self):
        session = create_session("--world", "teleport")
        session.edit_cell((2, 2), 1)
        self.assertEqual(session.env.walls, {(2, 2)})

    def test_edit_cell_making_current_state_unreachable_starts_new_episode(self):
        for wall in [(0, 2), (0, 3)]:
            session = create_session()
            take_steps(session, RIGHT, RIGHT, RIGHT)
            session.edit_cell(wall, 1)
            self.assertEqual((session.env.state, session.episode), ((0, 0), 2))

    def test_dyna_q_model_after_edit_changes_only_through_experience(self):
        controller = create_controller("--agent", "dyna-q", "--alpha", 1, "--epsilon-decay", 1)
        session = controller.session
        blocked_entry = (8, RIGHT)  # from (2, 0) into the new wall
        controller.handle_key("r")
        controller.run_due_steps(400)
        self.assertEqual(session.agent.model[blocked_entry], (-0.1, 9, False))
        q_table = session.agent.q.copy()
        controller.handle_click((2, 1), 1)
        np.testing.assert_array_equal(session.agent.q, q_table)
        self.assertEqual(session.agent.model[blocked_entry], (-0.1, 9, False))
        self.assertIn("is not optimal", status_text.format_policy_evaluation(session))
        controller.run_due_steps(400)
        self.assertEqual(session.agent.model[blocked_entry], (-0.1, 8, False))
        self.assertIn("is optimal", status_text.format_policy_evaluation(session))


class PlannerTest(unittest.TestCase):
    def test_status_after_sweep_shows_backup_with_largest_change(self):
        controller = create_controller()
        controller.handle_key("v")
        controller.handle_key("v")
        expected = [
            "Sweep 2, backup of (1, 2): r + γ * V(s'), with the old values V",
            "up: -0.1 + 0.95 * (-0.1) = -0.195",
            "down: -0.1 + 0.95 * 100 = 94.9",
            "left: -0.1 + 0.95 * (-0.1) = -0.195",
            "right: -50 = -50",
            "V(1, 2) ← max over actions = 94.9",
        ]
        self.assertEqual(status_text.format_status(controller, True)[1:-1], expected)
        self.assertFalse(controller.session.agent.q.any())

    def test_run_sweep_with_slip_matches_plain_value_iteration(self):
        session = create_session("--slip", 0.2)
        for _ in range(4):
            session.planner.run_sweep()
        for (row, col), value in demo.plain_value_iteration(session.env, 0.95, sweeps=4).items():
            self.assertAlmostEqual(session.planner.values[4 * row + col], value)

    def test_planner_after_reset_or_edit_restarts_from_zero(self):
        controller = create_controller()
        changes = [
            partial(controller.handle_key, "f"),
            partial(controller.handle_click, (0, 1), 1),
            partial(controller.handle_slider, "gamma", 1),
        ]
        for apply_change in changes:
            controller.handle_key("v")
            apply_change()
            self.assertFalse(controller.session.planner.values.any())

    def test_status_with_hidden_solution_has_no_value_or_evaluation(self):
        controller = create_controller()
        for key in "vvvvvvvhh":  # sweep to convergence, show Q*, then hide it
            controller.handle_key(key)
        text = " ".join(status_text.format_status(controller, True))
        self.assertEqual(re.findall(r"\d|optimal", text), [])
