"""--agent NAME, and the flags for hyperparameters that only some agent classes have."""

import argparse
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

import demo

AgentRegistry = Mapping[str, type[demo.QLearningAgent]]

PLANNING_STEPS_RANGE = demo.whole(0, 10_000)
N_STEP_RANGE = demo.whole(1, 10_000)


class AgentFlag(NamedTuple):
    """A numeric flag that sets the constructor argument `parameter` of an agent."""

    number_range: demo.NumberRange
    parameter: str
    help: str


AGENT_FLAGS = {
    "planning-steps": AgentFlag(
        PLANNING_STEPS_RANGE, "planning_steps", "planning updates per time step"
    ),
    "n": AgentFlag(N_STEP_RANGE, "n", "number of rewards in the n-step return"),
    "lambda": AgentFlag(demo.CHANCE, "lambda_", "trace-decay parameter"),
}


def find_agents_with(parameter: str, agents: AgentRegistry) -> list[str]:
    """Return the names of the `agents` whose class has the hyperparameter `parameter`."""
    return [name for name, agent_class in agents.items() if hasattr(agent_class, parameter)]


def add_agent_flags(parser: argparse.ArgumentParser, agents: AgentRegistry) -> None:
    """Add --agent and AGENT_FLAGS. The registry is stored as `args.agents` for `make_setting`."""
    parser.add_argument(
        "--agent",
        choices=agents,
        default="q-learning",
        metavar="NAME",
        help="one of %(choices)s (default: %(default)s)",
    )
    parser.set_defaults(agents=agents)
    for flag_name, flag in AGENT_FLAGS.items():
        agent_names = find_agents_with(flag.parameter, agents)
        if agent_names:  # empty if a user has removed the agent from the registry
            default = getattr(agents[agent_names[0]], flag.parameter)
            help_text = f"{agent_names[0]}: {flag.help} (default: {default})"
            demo.add_number_flag(parser, flag_name, flag.number_range, None, help_text)


def make_setting(args: argparse.Namespace, compared_agents: Collection[str] = ()) -> demo.Setting:
    """Return the Setting for --agent.

    Raise InputError for a flag that applies neither to it nor to any of `compared_agents`.
    """
    base_setting = demo.make_setting_from_args(args)
    agent_kwargs = dict(base_setting.agent)
    for flag_name, flag in AGENT_FLAGS.items():
        value = getattr(args, flag_name.replace("-", "_"), None)
        if value is None:
            continue
        agent_names = find_agents_with(flag.parameter, args.agents)
        if args.agent in agent_names:
            agent_kwargs[flag.parameter] = value
        elif set(compared_agents).isdisjoint(agent_names):
            raise demo.InputError(
                f"--{flag_name} {value:g} does not apply to agent {args.agent}:"
                f" expected --agent {' or '.join(agent_names)}"
            )
    return replace(base_setting, agent_class=args.agents[args.agent], agent=agent_kwargs)
