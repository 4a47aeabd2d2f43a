"""Command-line parsing for the examples: groups of demo.py's flags, --format and --world."""

import argparse
from collections.abc import Callable, Mapping, Sequence

import demo

ENVIRONMENT = ["map", "slip", "step-reward", "goal-reward", "trap-reward"]
AGENT = ["alpha", "gamma", "epsilon", "epsilon-min", "epsilon-decay", "initial-q", "seed"]
TRAINING = [*AGENT, "episodes", "max-steps", "jobs"]
FIGURE = ["image-dir", "format"]


def make_parser(
    description: str | None,
    flags: list[str],
    runs: int = 0,
    worlds: Mapping[str, type[demo.GridWorld]] | None = None,
) -> argparse.ArgumentParser:
    """Return a parser with `flags`.

    A nonzero `runs` adds --runs with that default. `worlds`, a registry of NamedWorld classes,
    adds --world, and is stored as `args.worlds` for `run_command` and `make_env`.
    """
    parser = demo.make_parser(description, [flag for flag in flags if flag != "format"])
    if "format" in flags:
        parser.add_argument(
            "--format",
            choices=["png", "svg", "pdf"],
            default="png",
            help="file format of the figure (default: %(default)s)",
        )
    if worlds is not None:
        help_text = "named environment, which sets the defaults of other flags: %(choices)s"
        parser.add_argument("--world", choices=worlds, metavar="NAME", help=help_text)
        parser.set_defaults(worlds=worlds)
    if runs:
        demo.add_number_flag(parser, "runs", demo.RUN_COUNT, runs, "number of runs per setting")
    return parser


def run_command(
    parser: argparse.ArgumentParser, command: Callable, argv: Sequence[str] | None
) -> None:
    """Call `command(args)`. Explicit flags override the defaults that --world sets."""
    args = parser.parse_args(demo.normalize_argv(argv))
    if getattr(args, "world", None):
        if args.map is not None:
            parser.error(f"--map {args.map} and --world {args.world} are mutually exclusive")
        env_class = args.worlds[args.world]
        parser.set_defaults(**env_class.keywords, **env_class.flags)
    demo.run_command(parser, command, argv)


def make_env(args: argparse.Namespace) -> demo.GridWorld:
    """Return the environment selected by --world or --map, or else the default one."""
    if args.world is None:
        return demo.make_env_from_args(args)
    return args.worlds[args.world](**demo.get_env_kwargs(args))
