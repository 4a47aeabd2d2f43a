"""Shortest paths and rollout labels after a student edits `GridWorld.transition`."""

import itertools
import json
import math
import random
import re

from examples import gridworld
from tests.companion.editing import EditedCopyTest
from tests.support.commands import call_and_capture

UP, DOWN, LEFT, RIGHT = range(4)


class EditedTransitionTest(EditedCopyTest):
    def capture_report(self, module, *argv):
        status, stdout, stderr = call_and_capture(module.main, [str(arg) for arg in argv])
        self.assertEqual((status, stderr), (0, ""))
        return re.sub(" +", " ", stdout)

    def test_report_teleport_labels_optimal_path_shortest(self):
        module = self.load_transition_edit("if next_state == (0, 1): next_state = (3, 2)")
        for algorithm in [*gridworld.PLANNERS, "q-learning"]:
            self.assertIn(
                "(0, 0) 2 0 shortest", self.capture_report(module, "--algorithm", algorithm)
            )

    def test_evaluate_unused_teleport_is_not_shortest(self):
        module = self.load_transition_edit("if next_state == (0, 1): next_state = (3, 2)")
        policy = dict.fromkeys(module.GridWorld().states, DOWN)
        policy |= {(3, col): RIGHT for col in range(3)}
        rollout = module.evaluate(module.GridWorld(), policy)["starts"][0]
        self.assertEqual((rollout["steps"], rollout["reached_goal"]), (6, True))
        self.assertFalse(rollout["shortest"])

    def test_report_nonterminal_teleport_into_goal_reaches_goal(self):
        module = self.load_transition_edit("if state == (0, 0): return self.goal, -1, False")
        self.assertIn("(0, 0) 1 -1 shortest", self.capture_report(module))

    def test_report_one_way_cell_labels_longer_path_shortest(self):
        module = self.load_transition_edit("if state == (3, 1): next_state = (3, 0)")
        report = self.capture_report(module)
        self.assertIn("(3, 1) 10 -8 shortest", report)
        self.assertIn("shortest path from 13", report)

    def test_report_trap_is_excluded_from_shortest_paths(self):
        module = self.load_transition_edit("if next_state == (3, 1): return next_state, -99, True")
        self.assertIn("(3, 0) 9 -7 shortest", self.capture_report(module))

    def test_report_extra_terminal_state_is_neither_goal_nor_loop(self):
        module = self.load_transition_edit("if next_state == (0, 1): return next_state, 0.1, True")
        path = self.directory / "record.json"
        report = self.capture_report(module, "--output", path)
        self.assertIn("(0, 0) 1 0.1 terminated at (0, 1)", report)
        self.assertNotIn("loop", report)
        rollout = json.loads(path.read_text())["evaluation"]["starts"][0]
        self.assertEqual((rollout["reached_goal"], rollout["terminal_state"]), (False, [0, 1]))

    def test_report_absorbing_nonterminal_state_is_loop(self):
        module = self.load_transition_edit("if state == (0, 3): next_state = state")
        report = self.capture_report(module)
        self.assertIn("(0, 3) 1 -1 loop", report)
        self.assertIn("from 12 of 13 starts, by a shortest path from 12", report)

    def test_gridworld_teleport_out_of_walled_cell_is_accepted(self):
        module = self.load_transition_edit("if state == (0, 3): next_state = (3, 2)")
        env = module.GridWorld(walls=[(0, 2), (1, 3)])
        self.assertEqual(env.compute_goal_distances()[0, 3], 2)

    def test_main_teleport_outside_state_space_is_rejected(self):
        for cell in ((1, 1), (4, 0)):
            module = self.load_transition_edit(f"if state == (0, 2): next_state = {cell}")
            for algorithm in gridworld.ALGORITHMS:
                argv = ["--algorithm", algorithm]
                self.assert_rejected(module.main, argv, "transition((0, 2), 0)", cell)

    def test_planners_stochastic_transition_is_rejected(self):
        module = self.load_copy(
            "return next_state, STEP_REWARD, False", "return next_state, -random.random(), False"
        )
        for planner in gridworld.PLANNERS:
            self.assert_rejected(module.main, ["--algorithm", planner], "deterministic")

    def test_goal_distances_random_edits_match_floyd_warshall(self):
        rng = random.Random(0)
        for _ in range(30):
            env = gridworld.GridWorld()
            table = {
                (state, action): (rng.choice(env.states), -1, rng.random() < 0.5)
                for state, action in itertools.product(env.states, range(4))
            }
            env.transition = lambda state, action, table=table: table[state, action]
            lengths = dict.fromkeys(itertools.product(env.states, repeat=2), math.inf)
            for (state, _), (next_state, _, terminated) in table.items():
                if next_state == env.goal or not terminated:
                    lengths[state, next_state] = 1
            for via, source, target in itertools.product(env.states, repeat=3):
                via_length = lengths[source, via] + lengths[via, target]
                lengths[source, target] = min(lengths[source, target], via_length)
            distances = env.compute_goal_distances()
            for state in env.nonterminal_states:
                self.assertEqual(distances.get(state, math.inf), lengths[state, env.goal])
