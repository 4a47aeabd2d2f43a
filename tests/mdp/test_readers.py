"""TabularEnv.from_csv and TabularEnv.from_arrays."""

import itertools
import unittest
from importlib.util import find_spec
from unittest import mock

import numpy as np

import demo
from examples.mdp import from_arrays, from_csv, table
from tests.support.commands import CommandTest

HEADER = "state,action,next_state,probability,reward\n"


class CsvTest(CommandTest):
    def read_text(self, text):
        path = self.directory / "exam.csv"
        path.write_bytes(text.encode())
        return from_csv(path)

    def test_spreadsheet_variants_give_same_transitions(self):
        for text in [
            HEADER + "é,go,e\u0301,0.25,-1.5\né,go,end,0.75,2",
            "\ufeffQuestion 2\r\n\r\nS;A;S';P;R\r\né;go;é;0,25;-1,5\r\n;;;;\r\né;go;end;0,75;2\r\n",
            "from\taction\tto\tprob\treward\né\tgo\té\t1/4\t−1.5\né\tgo\tend\t3 / 4\t+2\n",
            'Reward, Probability, Next State, Action, State\n"-1,5", .25, é, go, é\n2,.75,end,go,é',
            ",s,a,s’,p,r,note\n0,é,go,é,0.25,-1.5,again\n1,é,go,end,0.75,2\n",
        ]:
            with self.subTest(text):
                expected = [(0.25, "é", -1.5, False), (0.75, "end", 2, True)]
                self.assertEqual(self.read_text(text).transitions("é", 0), expected)

    def test_invalid_file_raises_with_line_and_cause(self):
        for text, message in [
            ("a,go,b,1,0\n", "order of probability and reward is ambiguous"),
            ("s,a,s',p,r,reward\na,go,b,1,0,1", "once each"),
            (HEADER, "no transitions"),
            (HEADER + "a,x,b,1,0\n\nb,go,a,0.5,0\nb,go,b,0.4,0", "line 4: .*'b'.*'go'.* 0.9,"),
            (HEADER + "a,go,b,1,0\nB,go,a,1,0", "line 3: 'B' and 'b' differ only in case"),
            (HEADER + "a,go,b,1,0\nb,Go,a,1,0", "line 3: 'Go' and 'go'"),
            (HEADER + "a,go,b,1,2,5", "line 2: more cells"),
            (HEADER + "a,go,b,1", "line 2: a cell is empty"),
            (HEADER + ",go,b,1,0", "line 2: a cell is empty"),
            (HEADER + "a,go,b,1/0,0", "line 2: .*'1/0'"),
            (HEADER + "a,go,b,1,ten", "line 2: .*'ten'"),
            (HEADER + "a,go,b,1,nan", "line 2: .*reward is nan"),
            (HEADER + 'a,go,b,1,"1,000"', "line 2: reward '1,000' is ambiguous"),
            ("s;a;s';p;r\na;go;b;1;10.000", "line 2: reward '10.000' is ambiguous"),
        ]:
            self.assertRaisesRegex(ValueError, f"exam.csv: .*{message}", self.read_text, text)

    def test_file_above_transition_limit_is_rejected_before_parsing(self):
        with mock.patch.dict(table.LIMITS, transitions=2):
            self.assertRaisesRegex(ValueError, "too many", self.read_text, HEADER + "x\n" * 3)


def make_random_arrays(rng, state_count, action_count):
    """Return P and per-transition R, both indexed [action, state, next state]."""
    shape = (action_count, state_count, state_count)
    P = rng.random(shape) * (rng.random(shape) < 0.5)
    P[:, :, 0] += 0.1
    return P / P.sum(axis=2, keepdims=True), rng.normal(size=shape)


def solve_by_enumeration(P, expected_rewards, gamma):
    """Return V*: the maximum over all deterministic policies of a linear solve."""
    states = np.arange(P.shape[1])
    policy_values = []
    for policy in itertools.product(range(len(P)), repeat=len(states)):
        rewards = expected_rewards[states, policy]
        if np.isfinite(rewards).all():
            matrix = np.eye(len(states)) - gamma * P[policy, states]
            policy_values.append(np.linalg.solve(matrix, rewards))
    return np.max(policy_values, axis=0)


class ArrayTest(unittest.TestCase):
    def assert_values(self, env, expected):
        actual = demo.value_iteration(env, 0.9, tolerance=1e-10).max(axis=1)
        np.testing.assert_allclose(actual, expected, atol=1e-8)

    def test_random_arrays_in_each_layout_and_reward_shape_match_enumeration(self):
        rng = np.random.default_rng(0)
        for state_count, action_count in [(1, 1), (1, 2), (2, 3), (3, 3), (4, 2), (4, 1)]:
            P, R = make_random_arrays(rng, state_count, action_count)
            pair_rewards = (P * R).sum(axis=2).T
            state_rewards = pair_rewards[:, 0]
            for layout, axes in {"action_first": (0, 1, 2), "state_first": (1, 0, 2)}.items():
                if state_count != action_count:
                    layout = None
                for rewards, expected_rewards in [
                    (R.transpose(axes), pair_rewards),
                    (pair_rewards.tolist(), pair_rewards),
                    (state_rewards, np.outer(state_rewards, np.ones(action_count))),
                ]:
                    env = from_arrays(P.transpose(axes), rewards, layout)
                    self.assert_values(env, solve_by_enumeration(P, expected_rewards, 0.9))

    def test_minus_infinity_marks_unavailable_action_whatever_its_probabilities(self):
        R = np.array([[5, 10], [-1, -np.inf]])
        for unused_row in ([0, 0], [0.5, 0.5], [np.nan, np.nan]):
            P = [[[0.5, 0.5], [0, 1]], [[0, 1], unused_row]]
            for rewards in (R, np.dstack([R, R])):
                env = from_arrays(P, rewards, "state_first")
                self.assertEqual(env.transitions(1, 1), [])
                self.assertAlmostEqual(demo.AnswerKey(env, 0.95).optimum, -60 / 7)

    @unittest.skipUnless(find_spec("scipy"), "requires SciPy")
    def test_sparse_matrices_match_enumeration(self):
        from scipy import sparse

        P, R = make_random_arrays(np.random.default_rng(1), 4, 2)
        expected = solve_by_enumeration(P, (P * R).sum(axis=2).T, 0.9)
        for convert in (sparse.csr_matrix, sparse.coo_array):
            self.assert_values(from_arrays([*map(convert, P)], [*map(convert, R)]), expected)

    def test_invalid_arrays_raise_with_cause(self):
        P = np.full((2, 3, 3), 1 / 3)
        for args, message in [
            ((np.full((2, 2, 2), 0.5), [0, 0]), "layout is None"),
            ((P, [0, 0, 0], "state_first"), r"shape \(2, 3, 3\)"),
            ((P, [0, 0, 0], "rows"), "'rows'"),
            ((P[0], [0, 0, 0]), r"shape \(3, 3\)"),
            (([], []), r"shape \(0,\)"),
            ((P, 1), r"R has shape \(\)"),
            ((P, np.zeros((2, 3))), r"R has shape \(2, 3\)"),
            ((P * [[1], [0], [1]], [0, 0, 0]), "state 1, action 0: probabilities sum to 0,"),
            ((np.broadcast_to(0.0, (1, 10_001, 10_001)), [0]), "too many states"),
            ((np.broadcast_to(0.001, (6, 1000, 1000)), np.zeros(1000)), "too many transitions"),
        ]:
            self.assertRaisesRegex(ValueError, message, from_arrays, *args)
