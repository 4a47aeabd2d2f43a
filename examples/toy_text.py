"""Train Q-learning on a Gymnasium toy-text environment, and compare its policy with V*."""

import argparse
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

import demo
from demo import InputError
from examples.common import cli
from examples.mdp.env import TabularEnv, read_gymnasium

SUPPORTED_ENV_NAMES = ["FrozenLake", "FrozenLake8x8", "CliffWalking", "Taxi"]


def make_gymnasium_env(env_id: str) -> Any:
    """Return the Gymnasium environment `env_id`, which must have a transition table `P`."""
    try:
        import gymnasium
    except ImportError:
        hint = "run `python -m pip install gymnasium`"
        raise InputError(f"this example requires Gymnasium: {hint}") from None
    # The version suffixes of the ids differ between Gymnasium releases, so read the registry.
    ids = [name for name in gymnasium.registry if name.partition("-")[0] in SUPPORTED_ENV_NAMES]
    hint = f"with Gymnasium {gymnasium.__version__}, try {', '.join(ids)}"
    try:
        with warnings.catch_warnings(record=True):  # a deprecated id warns before it raises
            env = gymnasium.make(env_id)
    except (gymnasium.error.Error, ImportError, ValueError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"cannot create environment {env_id} ({cause}): {hint}") from None
    if not hasattr(env.unwrapped, "P"):
        raise InputError(f"environment {env_id} has no transition table P: {hint}")
    return env


class TableWorld(TabularEnv):
    """The Gymnasium environment `env_id`, with the trajectories that Gymnasium gives for `seed`."""

    def __init__(self, env_id: str, seed: int) -> None:
        self.env = make_gymnasium_env(env_id)
        super().__init__(*read_gymnasium(self.env), seed)
        self.name = env_id
        self.max_episode_steps = self.env.spec.max_episode_steps

    def reseed(self, seed: int | None) -> None:
        # Gymnasium uses this generator, and also draws one number per reset and per step.
        self.rng = np.random.default_rng(seed)
        self.reset()


def train_and_evaluate(args: argparse.Namespace) -> None:
    env = TableWorld(args.env_id, args.seed)
    agent = demo.make_setting_from_args(args).make_agent(env, args.seed)
    solution = demo.AnswerKey(env, agent.gamma)
    max_steps = env.max_episode_steps or args.max_steps
    demo.train_agent(env, agent, args.episodes, max_steps, record_history=False)
    policy_value = solution.start_value(demo.greedy_policy(agent))
    demo.say(
        "",
        f"{args.env_id} at gamma {agent.gamma}: exact expected return, without truncation",
        f"  learned policy {policy_value:z12.6f}",
        f"  optimum        {solution.optimum:z12.6f}",
        f"  gap            {solution.optimum - policy_value:z12.6f}",
    )


def main(argv: Sequence[str] | None = None) -> None:
    parser = cli.make_parser(__doc__, [*cli.AGENT, "episodes"])
    parser.add_argument("env_id", help="Gymnasium environment id, such as FrozenLake-v1")
    parser.set_defaults(gamma=0.99, epsilon_decay=0.9995, epsilon_min=0.1)
    parser.set_defaults(episodes=10_000, max_steps=demo.MAX_STEPS)
    cli.run_command(parser, train_and_evaluate, argv)


if __name__ == "__main__":
    main()
