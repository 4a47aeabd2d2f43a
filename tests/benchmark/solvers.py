"""Sections that compute V*, beside QuantEcon and pymdptoolbox. All use CPU time."""

import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median

import numpy as np

import demo
from examples.mdp import TabularEnv
from tests.benchmark import peers, solve_arrays, workloads
from tests.benchmark.measurement import (
    check_installed,
    format_duration,
    format_speedup,
    is_within_cpu_limit,
    measure_cpu_time,
    measure_process,
    print_row,
)
from tests.benchmark.peers import METHODS, TOLERANCE

GRID_GAMMA = 0.95
REFERENCE_TOLERANCE = 1e-9
CPU_LIMIT_SECONDS = 1  # for one solve by one of a peer's methods
SAMPLES_PER_SEED = 3
DEMO = ("demo", "")

Solvers = dict[tuple[str, str], Callable[[], np.ndarray]]  # keyed by (library, method)
Problem = tuple[Solvers, np.ndarray]  # the solvers of one MDP, and its reference V*


def assert_accurate(name: object, actual: np.ndarray, expected: np.ndarray) -> None:
    np.testing.assert_allclose(actual, expected, rtol=0, atol=TOLERANCE, err_msg=f"V* of {name}")


def compare_solvers(label: str, problems: Iterable[Problem]) -> None:
    """Print one row per peer library: demo.py's median time beside that of its fastest method.

    A method that exceeds CPU_LIMIT_SECONDS on any problem is excluded.
    """
    samples = defaultdict(list)
    excluded_keys = []
    for solvers, expected in problems:
        remaining = {key: solve for key, solve in solvers.items() if key not in excluded_keys}
        excluded_keys += find_slow_solvers(remaining)
        keys = [key for key in solvers if key not in excluded_keys]
        for key in keys:  # also the warm-up call
            assert_accurate(key, solvers[key](), expected)
        for _, key in product(range(SAMPLES_PER_SEED), keys):
            samples[key].append(measure_cpu_time(solvers[key]))
    medians = {key: median(samples[key]) for key in keys}
    for library in dict.fromkeys(key[0] for key in solvers if key != DEMO):
        print_row(f"{label}, beside {library}", describe_fastest_method(library, medians))


def find_slow_solvers(solvers: Solvers) -> list[tuple[str, str]]:
    return [
        key
        for key, solve in solvers.items()
        if key != DEMO and not is_within_cpu_limit(solve, CPU_LIMIT_SECONDS)
    ]


def describe_fastest_method(library: str, medians: dict[tuple[str, str], float]) -> str:
    times = {method: seconds for (name, method), seconds in medians.items() if name == library}
    limit = f"over the {CPU_LIMIT_SECONDS} s limit"
    if not times:
        return f"{format_duration(medians[DEMO])}; every method of the peer is {limit}"
    fastest = min(times, key=times.get)
    slow_methods = ", ".join(method for method in METHODS if method not in times)
    note = f"; {slow_methods} {limit}" if slow_methods else ""
    return f"{format_speedup(medians[DEMO], times[fastest])} ({fastest}{note})"


def compile_quantecon() -> None:
    """Trigger Numba's compilation, which must not count towards CPU_LIMIT_SECONDS."""
    model = peers.build_quantecon_model(workloads.make_forest(3))
    for method in METHODS:
        peers.solve_with_quantecon(model, method)


def prepare_warm_grid(env: demo.GridWorld) -> Problem:
    """Return solvers that start from their built models."""
    model = demo.read_model(env)
    peer_model = peers.build_quantecon_grid_model(env, GRID_GAMMA)
    solve_peer = partial(peers.solve_grid_with_quantecon, env, *peer_model)
    solvers = {DEMO: partial(demo.compute_optimal_values, model, GRID_GAMMA, TOLERANCE)}
    solvers |= {("QuantEcon", method): partial(solve_peer, method) for method in METHODS}
    return solvers, solve_peer("mpi", REFERENCE_TOLERANCE)


def prepare_grid_from_env(env: demo.GridWorld) -> Problem:
    """Return solvers that each build their model from `env.transitions`."""

    def solve_peer(*args):
        peer_model = peers.build_quantecon_grid_model(env, GRID_GAMMA)
        return peers.solve_grid_with_quantecon(env, *peer_model, *args)

    solvers = {DEMO: lambda: demo.value_iteration(env, GRID_GAMMA, TOLERANCE).max(axis=1)}
    solvers |= {("QuantEcon", method): partial(solve_peer, method) for method in METHODS}
    return solvers, solve_peer("mpi", REFERENCE_TOLERANCE)


def prepare_warm_mdp(mdp: peers.ArrayMdp) -> Problem:
    """Return solvers that start from their built models."""
    model = demo.read_model(TabularEnv.from_arrays(mdp.P, mdp.R, "action_first"))
    solve_peer = partial(peers.solve_with_quantecon, peers.build_quantecon_model(mdp))
    solvers = {DEMO: partial(demo.compute_optimal_values, model, mdp.gamma, TOLERANCE)}
    solvers |= {("QuantEcon", method): partial(solve_peer, method) for method in METHODS}
    for method in METHODS:
        solver = peers.build_unchecked_mdptoolbox_solver(mdp, method)
        solvers["pymdptoolbox", method] = partial(peers.solve_with_mdptoolbox, solver)
    return solvers, solve_peer("mpi", REFERENCE_TOLERANCE)


def measure_grid_solvers(seeds: range, directory: Path) -> None:
    if not check_installed("quantecon"):
        return
    compile_quantecon()
    stages = {"warm solve": prepare_warm_grid, "environment to V*": prepare_grid_from_env}
    for stage, size, slip in product(stages, [10, 30, 100], [0, workloads.SLIP]):
        envs = (workloads.generate_grid(size, seed, slip=slip) for seed in seeds)
        compare_solvers(f"{stage}, {size}x{size}, slip {slip}", map(stages[stage], envs))


def measure_mdp_solvers(seeds: range, directory: Path) -> None:
    if not check_installed("quantecon", "mdptoolbox"):
        return
    compile_quantecon()
    for name, make_mdp in workloads.MDP_FACTORIES.items():
        compare_solvers(f"warm solve, {name}", (prepare_warm_mdp(make_mdp(seed)) for seed in seeds))


def measure_solver_processes(seeds: range, directory: Path) -> None:
    """Time a whole process: start Python, import a library, load the arrays, build and solve."""
    if not check_installed("quantecon", "mdptoolbox"):
        return
    for name, make_mdp in workloads.MDP_FACTORIES.items():
        samples = sample_process_times(map(make_mdp, seeds), directory)
        seconds = median(samples["demo"])
        for library in ["QuantEcon", "pymdptoolbox"]:
            if library in samples:
                result = format_speedup(seconds, median(samples[library]))
            else:
                limit = solve_arrays.MDPTOOLBOX_CPU_LIMIT_SECONDS
                result = f"{format_duration(seconds)}; the peer is over the {limit} s limit"
            print_row(f"process from arrays to V*, {name}, beside {library}", result)


def sample_process_times(mdps: Iterable[peers.ArrayMdp], directory: Path) -> dict[str, list[float]]:
    """Return {library: CPU seconds for each MDP}, without a library that exceeded its limit."""
    mdp_path = directory / "mdp.pickle"
    values_path = directory / "values.npy"
    samples = {library: [] for library in solve_arrays.SOLVERS}
    for mdp in mdps:
        mdp_path.write_bytes(pickle.dumps(mdp))
        # This also fills Numba's disk cache, so that the timed process does not compile.
        model = peers.build_quantecon_model(mdp)
        expected = peers.solve_with_quantecon(model, "mpi", REFERENCE_TOLERANCE)
        for library in list(samples):
            try:
                usage = measure_process("-m", solve_arrays.__name__, library, mdp_path, values_path)
            except TimeoutError:
                del samples[library]
                continue
            assert_accurate(library, np.load(values_path), expected)
            samples[library].append(usage.cpu_seconds)
    return samples
