"""Solve a finite MDP, draw it, and train an agent on it. See examples/mdp/README.md."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import demo
from demo import Array, InputError
from examples.agents import AGENTS
from examples.common import agent_flags, cli, figures
from examples.common.backup import explain_backup
from examples.common.number_format import format_number
from examples.mdp import catalog, graph, plots
from examples.mdp.env import TabularEnv

MAX_PRINTED_Q_VALUES = 200
RECORDED_GRADE_KEYS = {"optimal", "start_value", "optimum", "gap", "estimate", "converged_episode"}


def find_state(env: TabularEnv, flag: str, name: str) -> Any:
    """Return the nonterminal state that prints as `name`, the argument of `flag`."""
    states = {str(state): state for state in env.states()}
    if name.strip() not in states:
        examples = ", ".join(map(repr, list(states)[:5]))
        raise InputError(f"{flag} {name!r}: expected a nonterminal state, such as {examples}")
    return states[name.strip()]


def get_action_values(env: TabularEnv, q_table: Array, mask: Array) -> dict[str, dict[str, float]]:
    """Return {state name: {action name: Q}} for the state-action pairs that `mask` selects."""
    action_values = {}
    for state in env.states():
        index = env.get_state_index(state)
        action_values[str(state)] = {
            str(env.action_names[action]): q_table[index, action]
            for action in np.flatnonzero(mask[index])
        }
    return action_values


def describe_solution(env: TabularEnv, solution: demo.AnswerKey) -> dict[str, Any]:
    """Return the "exact" section of the JSON record."""
    optimal_q = get_action_values(env, solution.q_table, solution.best)
    return {
        "start_value": solution.optimum,
        "values": dict(zip(map(str, env.table.state_names), solution.values, strict=True)),
        "q_values": get_action_values(env, solution.q_table, solution.model.available),
        "optimal_actions": {state: list(actions) for state, actions in optimal_q.items()},
    }


def print_solution(env: TabularEnv, gamma: float, exact: dict[str, Any]) -> None:
    terminal_states = [state for state in exact["values"] if state not in exact["q_values"]]
    demo.say(
        f"{env.name}: {demo.format_count(env.n_states, 'state')}, gamma {gamma:g}",
        f"Start: {' or '.join(map(str, env.start_distribution))}, V* {exact['start_value']:z.6f}",
        f"Terminal states: {', '.join(terminal_states) or 'none'}",
    )
    value_rows = [["state", "V*", "optimal actions"]]
    q_rows = []
    for state, actions in exact["optimal_actions"].items():
        value_rows.append([state, f"{exact['values'][state]:z.6f}", ", ".join(actions)])
        q_rows += [[state, action, f"{q:z.6f}"] for action, q in exact["q_values"][state].items()]
    demo.print_columns(value_rows)
    if len(q_rows) <= MAX_PRINTED_Q_VALUES:
        demo.print_columns([["state", "action", "Q*"], *q_rows])
    else:
        demo.say("", f"Q* has {len(q_rows):,} entries: use --state NAME or --output FILE.")


def print_backup(env: TabularEnv, state: Any, solution: demo.AnswerKey) -> None:
    equations = explain_backup(env, state, solution.values, solution.gamma)
    demo.say("", f"Bellman backup of {state}, from V*:", *equations)
    demo.say(f"V({state}) = max over actions = {format_number(max(equations.values()))}")


def train_and_grade(
    env: TabularEnv, args: argparse.Namespace, agent: demo.QLearningAgent, solution: demo.AnswerKey
) -> dict[str, Any]:
    """Train `agent`, print its grade, and return the "learned" section of the JSON record."""
    env.reseed(args.seed)
    demo.say("", f"Training {args.agent}:")
    history = demo.train_agent(env, agent, args.episodes, args.max_steps)
    evaluation = demo.grade(env, agent, history, solution)
    demo.print_grade(env, agent, evaluation, solution)
    q_values = get_action_values(env, agent.q, solution.model.available)
    policy = {state: max(values, key=values.__getitem__) for state, values in q_values.items()}
    summary = {key: value for key, value in evaluation.items() if key in RECORDED_GRADE_KEYS}
    return {"agent": args.agent, **summary, "policy": policy, "q_values": q_values}


def run_mdp(args: argparse.Namespace) -> None:
    env = catalog.load_mdp(args.mdp)
    if args.start:
        start_states = {find_state(env, "--start", name): None for name in args.start}
        env.start = dict.fromkeys(start_states, 1 / len(start_states))
    backup_states = [find_state(env, "--state", name) for name in args.state]
    agent = agent_flags.make_setting(args).make_agent(env, args.seed)
    is_drawable = graph.is_drawable(env)
    if args.empty_graph and not is_drawable:
        raise InputError(f"--empty-graph: {graph.SIZE_LIMIT}")
    solution = demo.AnswerKey(env, args.gamma)
    demo.check_outputs([args.output], catalog.find_source(args.mdp))
    solution_path, convergence_path, empty_path = (
        figures.prepare_figure_path(args, f"{env.name}_{suffix}")
        for suffix in ("solution", "convergence", "empty")
    )

    exact = describe_solution(env, solution)
    print_solution(env, args.gamma, exact)
    for state in backup_states:
        print_backup(env, state, solution)
    learned = None if args.solve_only else train_and_grade(env, args, agent, solution)
    demo.say("")
    if args.output:
        record = {"schema_version": 1, "gamma": args.gamma, "exact": exact, "learned": learned}
        demo.write_atomically(args.output, demo.to_json(record))
    plot_solution = graph.plot_graph if is_drawable else plots.plot_by_state
    figures.save_figure(solution_path, plot_solution(env, solution))
    figures.save_figure(convergence_path, plots.plot_convergence(env, solution))
    if args.empty_graph:
        figures.save_figure(empty_path, graph.plot_graph(env))


def main(argv: Sequence[str] | None = None) -> None:
    parser = cli.make_parser(__doc__, [*cli.AGENT, "episodes", "max-steps", *cli.FIGURE])
    parser.prog = "python -m examples.mdp"
    parser.add_argument("mdp", metavar="NAME_OR_FILE", help=catalog.HELP)
    help_text = "start state; repeat the flag for a uniform distribution (default: the first row's)"
    parser.add_argument("--start", action="append", metavar="NAME", help=help_text)
    help_text = "print the Bellman backup of this state"
    parser.add_argument("--state", action="append", default=[], metavar="NAME", help=help_text)
    parser.add_argument("--solve-only", action="store_true", help="do not train an agent")
    help_text = "also draw the graph without the solution, for an exam sheet"
    parser.add_argument("--empty-graph", action="store_true", help=help_text)
    parser.add_argument("--output", type=Path, help="JSON file for the results")
    agent_flags.add_agent_flags(parser, AGENTS)
    catalog.set_flag_defaults(parser, argv)
    cli.run_command(parser, run_mdp, argv)


if __name__ == "__main__":
    main()
