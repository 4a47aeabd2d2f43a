"""examples/toy_text.py, and the grid environments against Gymnasium's transition tables."""

import random
import re
import unittest
from collections import Counter
from importlib.util import find_spec
from unittest import mock

import demo
from examples.cliff_walking import CliffWorld
from examples.mdp import from_gymnasium
from examples.toy_text import TableWorld, make_gymnasium_env
from tests.support.commands import MAPS, CommandTest


def merge_outcomes(outcomes, get_index):
    """Return {(next state index, reward, done): total probability}."""
    probabilities = Counter()
    for probability, state, reward, done in outcomes:
        probabilities[get_index(state), reward, done] += probability
    return {outcome: round(total, 12) for outcome, total in probabilities.items()}


@unittest.skipUnless(find_spec("gymnasium"), "requires the gymnasium extra")
class GymnasiumTest(CommandTest):
    def assert_same_transitions(self, env, env_id, reference_actions):
        reference = TableWorld(env_id, 0).env.unwrapped.P
        for state in env.states():
            for action, reference_action in enumerate(reference_actions):
                reference_outcomes = reference[env.get_state_index(state)][reference_action]
                actual = merge_outcomes(env.transitions(state, action), env.get_state_index)
                self.assertEqual(actual, merge_outcomes(reference_outcomes, int))

    def test_transitions_on_frozenlake_maps_match_gymnasium(self):
        kwargs = {"slip": 2 / 3, "step_reward": 0, "goal_reward": 1, "trap_reward": 0}
        for name, env_id in {
            "frozenlake-4x4.txt": "FrozenLake-v1",
            "frozenlake-8x8.txt": "FrozenLake8x8-v1",
        }.items():
            env = demo.GridWorld.from_text((MAPS / name).read_text(), **kwargs)
            self.assert_same_transitions(env, env_id, [3, 1, 0, 2])

    def test_transitions_on_cliff_match_gymnasium(self):
        self.assert_same_transitions(CliffWorld(), "CliffWalking-v1", [0, 2, 3, 1])

    def test_solution_of_table_world_has_known_optimum(self):
        for env_id, optimum in {
            "FrozenLake-v1": 0.542026,
            "CliffWalking-v1": -12.247898,
            "Taxi-v4": 6.327464,
        }.items():
            solution = demo.AnswerKey(TableWorld(env_id, 0), 0.99)
            self.assertAlmostEqual(solution.optimum, optimum, delta=2e-6)

    def test_table_world_with_same_seed_reproduces_gymnasium_trajectories(self):
        rng = random.Random(0)
        for env_id in ("FrozenLake-v1", "CliffWalkingSlippery-v1", "Taxi-v4"):
            env = TableWorld(env_id, 7)
            reference = make_gymnasium_env(env_id)
            reference.reset(seed=7)
            for _ in range(30):
                self.assertEqual(env.reset(), reference.reset()[0])
                for action in rng.choices(env.action_space, k=50):
                    self.assertEqual(env.step(action), reference.step(action)[:3])
                    if env.done:
                        break

    def test_from_gymnasium_with_custom_map_is_solved_and_learned(self):
        import gymnasium

        lake = gymnasium.make("FrozenLake-v1", desc=["SFH", "HFG"], is_slippery=False)
        env = from_gymnasium(lake, seed=0)
        agent = demo.QLearningAgent(env.n_states, 4, gamma=0.5, seed=0)
        demo.train_agent(env, agent, 500, verbose=False)
        evaluation = demo.grade(env, agent)
        self.assertAlmostEqual(evaluation["optimum"], 0.5**2)
        self.assertEqual((evaluation["optimal"], evaluation["path"]), (True, [0, 1, 4, 5]))

    def test_from_gymnasium_with_missing_attribute_raises_and_names_it(self):
        for attribute in ("P", "initial_state_distrib"):
            lake = make_gymnasium_env("FrozenLake-v1")
            delattr(lake.unwrapped, attribute)
            self.assertRaisesRegex(ValueError, f"has no {attribute},", from_gymnasium, lake)

    def test_from_gymnasium_with_dynamics_outside_table_raises(self):
        taxi = make_gymnasium_env("Taxi-v4")
        taxi.unwrapped.fickle_passenger = True
        self.assertRaisesRegex(demo.NoExactAnswer, "P omits", from_gymnasium, taxi)

    def test_step_at_time_limit_does_not_terminate(self):
        env = TableWorld("Taxi-v4", 0)
        self.assertEqual({env.step(0)[2] for _ in range(env.max_episode_steps)}, {False})

    def test_reset_with_same_seed_reproduces_varied_start_states(self):
        env = TableWorld("Taxi-v4", 3)
        same_seed_env = TableWorld("Taxi-v4", 3)
        start_states = [env.reset() for _ in range(9)]
        self.assertEqual([same_seed_env.reset() for _ in range(9)], start_states)
        self.assertGreater(len(set(start_states)), 1)

    def test_main_with_defaults_learns_frozenlake(self):
        stdout = self.run_successfully("-m", "examples.toy_text", "FrozenLake-v1")
        self.assertRegex(stdout, "optimum +0.542026")
        self.assertGreater(float(re.search(r"learned policy +(\S+)", stdout)[1]), 0.4)

    def test_table_world_with_unregistered_id_does_not_suggest_it(self):
        import gymnasium

        with mock.patch.dict(gymnasium.registry):
            del gymnasium.registry["Taxi-v4"]
            with self.assertRaises(ValueError) as caught:
                TableWorld("Taxi-v4", 0)
        self.assertNotIn("Taxi-v4", str(caught.exception).rpartition(" try ")[2])

    def test_train_agent_with_gymnasium_env_raises_and_names_adapter(self):
        gymnasium_env = TableWorld("FrozenLake-v1", 0).env
        agent = demo.QLearningAgent(16, 4)
        self.assertRaisesRegex(ValueError, "from_gymnasium", demo.train_agent, gymnasium_env, agent)

    def test_table_world_with_unsupported_id_raises_and_suggests_ids(self):
        for env_id in ("Nowhere-v0", "Taxi-v1", "CartPole-v1", "not an id"):
            self.assertRaisesRegex(
                ValueError, f"^.*{env_id}.*try FrozenLake-v1.*$", TableWorld, env_id, 0
            )
