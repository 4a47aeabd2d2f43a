"""The lab notebook, run with and without its solutions, and its checks."""

import json
import re
import unittest
from unittest import mock

import matplotlib.pyplot as plt

import demo
from examples import lab_checks
from tests.support.commands import ROOT, call_and_capture

CELLS = json.loads((ROOT / "examples" / "lab.ipynb").read_text("utf-8"))["cells"]
CODE = ["".join(cell["source"]) for cell in CELLS if cell["cell_type"] == "code"]
SOLUTIONS = re.findall(r"```python\n(.*?)```", "".join(CELLS[-1]["source"]), re.DOTALL)


def insert_solutions(cell):
    """Replace each paragraph of `cell` with the solution that has the same first two tokens."""
    paragraphs = cell.split("\n\n")
    for solution in SOLUTIONS:
        for index, paragraph in enumerate(paragraphs):
            if paragraph.split()[:2] == solution.split()[:2]:
                paragraphs[index] = solution
    return "\n\n".join(paragraphs)


def run_cells(cells, **variables):
    """Execute `cells`, and return their namespace and stdout."""
    namespace = {"__name__": "lab", **variables}
    _, stdout, _ = call_and_capture(exec, "\n".join(cells), namespace)
    plt.close("all")
    return namespace, stdout


def list_statuses(stdout):
    return re.findall(r"(?m)^(Passed|Failed|Not attempted):", stdout)


class LabTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.namespace, cls.stdout = run_cells(map(insert_solutions, CODE))

    def run_solution(self, index, old="", new=""):
        """Return the stdout of the cell with SOLUTIONS[index], after replacing `old` by `new`."""
        (cell,) = [cell for cell in map(insert_solutions, CODE) if SOLUTIONS[index] in cell]
        return run_cells([cell.replace(old, new)], **self.namespace)[1]

    def test_notebook_as_committed_stores_no_output(self):
        self.assertFalse(any(cell.get("outputs") or cell.get("execution_count") for cell in CELLS))

    def test_notebook_without_solutions_passes_no_check_and_hides_return(self):
        _, stdout = run_cells(cell.replace("runs=20", "runs=1") for cell in CODE)
        self.assertEqual(list_statuses(stdout), ["Not attempted", "Failed", "Failed", "Failed"])
        self.assertNotIn("0.24", stdout)

    def test_notebook_with_solutions_passes_every_check(self):
        self.assertEqual(list_statuses(self.stdout), ["Passed"] * 4)
        self.assertIn("expected 0.2429, actual 0.24\n", self.stdout)

    def test_checks_with_mutated_solutions_fail_and_print_expected_and_actual(self):
        cases = [
            (0, "0.24", "0.25", "0.2429", "0.25"),
            (1, "if not done", "if True", "1.1875", "2.7875"),
            (1, "self.gamma", "0.9", "2.7875", "2.9875"),
            (1, "np.max", "np.mean", "2.7875", "2.1375"),
            (1, "* td_error", "* td_error; self.q[2, 3] = 0", "-2", "0"),
            (2, "self.epsilon *", "0.3 *", "7.5", "8.0625"),
            (
                3,
                "if cell in",
                "if state in",
                "(1.0, (2, 2), -3, False)",
                "(1.0, (2, 2), -1, False)",
            ),
        ]
        for index, old, new, expected, actual in cases:
            with self.subTest(mutation=new):
                stdout = self.run_solution(index, old, new)
                self.assertEqual(list_statuses(stdout), ["Failed"])
                self.assertIn(f"expected {expected}, actual {actual}\n", stdout)

    def test_update_check_with_edited_demo_agent_passes_solution(self):
        with mock.patch.object(demo.QLearningAgent, "update", lambda *args: None):
            self.assertEqual(list_statuses(self.run_solution(1)), ["Passed"])

    def test_optimal_policy_on_most_seeds_has_suboptimal_actions(self):
        episode_count = len(self.namespace["history"]["episode_rewards"])
        setting = demo.Setting(training={"n_episodes": episode_count})
        runs = demo.run_experiment(self.namespace["large_env"], {0: setting}, 10, jobs=2)[0]
        self.assertGreaterEqual(sum(bool(run["optimal"] and run["wrong_cells"]) for run in runs), 9)

    def test_sarsa_on_most_seeds_has_higher_return_and_worse_greedy_policy(self):
        q_learning_runs, *sarsa_variants = self.namespace["results"].values()
        for sarsa_runs in sarsa_variants:
            higher_return_count = 0
            worse_policy_count = 0
            for q_learning, sarsa in zip(q_learning_runs, sarsa_runs, strict=True):
                higher_return_count += sarsa["final_reward"] > q_learning["final_reward"]
                worse_policy_count += q_learning["optimal"] and not sarsa["optimal"]
            self.assertGreaterEqual(higher_return_count, 17)
            self.assertGreaterEqual(worse_policy_count, 17)

    def test_optimal_path_with_slip_or_mud_avoids_cells_next_to_traps(self):
        envs = [self.namespace[name] for name in ("env", "slippery_env", "muddy_env")]
        paths = [self.namespace["compute_optimal_path"](env) for env in envs]
        self.assertEqual([path[-1] for path in paths], [(3, 6)] * 3)
        self.assertEqual([len(set(path) & set(lab_checks.MUD_CELLS)) for path in paths], [3, 0, 0])
        self.assertTrue({(3, 1), (3, 5)}.isdisjoint(paths[1]))
