"""The process that the mdp-process section times: import one library, load arrays and save V*.

Usage: python -m tests.benchmark.solve_arrays LIBRARY MDP.pickle VALUES.npy
"""

import pickle
import signal
import sys
from pathlib import Path

import numpy as np

from tests.benchmark import peers

MDPTOOLBOX_CPU_LIMIT_SECONDS = 5


def run_demo(mdp: peers.ArrayMdp) -> np.ndarray:
    import demo
    from examples.mdp import TabularEnv

    env = TabularEnv.from_arrays(mdp.P, mdp.R, "action_first")
    return demo.value_iteration(env, mdp.gamma, peers.TOLERANCE).max(axis=1)


def run_quantecon(mdp: peers.ArrayMdp) -> np.ndarray:
    return peers.solve_with_quantecon(peers.build_quantecon_model(mdp), "mpi")


def run_mdptoolbox(mdp: peers.ArrayMdp) -> np.ndarray:
    signal.setitimer(signal.ITIMER_PROF, MDPTOOLBOX_CPU_LIMIT_SECONDS)  # SIGPROF terminates
    return peers.solve_with_mdptoolbox(peers.build_mdptoolbox_solver(mdp, "vi"))


SOLVERS = {"demo": run_demo, "QuantEcon": run_quantecon, "pymdptoolbox": run_mdptoolbox}


def main() -> None:
    library, mdp_path, values_path = sys.argv[1:]
    mdp = pickle.loads(Path(mdp_path).read_bytes())
    np.save(values_path, SOLVERS[library](mdp))


if __name__ == "__main__":
    main()
