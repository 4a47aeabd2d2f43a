"""An experiment gives the same results for any `jobs` and any start method."""

import textwrap

from tests.support.commands import ROOT, CommandTest

SCRIPT = """
import multiprocessing
import demo
from examples.agents import DynaQAgent

BONUS = 0


class BonusAgent(DynaQAgent):
    def future_value(self, state_idx):
        return super().future_value(state_idx) + BONUS


if __name__ == "__main__":
    multiprocessing.set_start_method("spawn")
    agent_class = BonusAgent
{edit}
    settings = {{0: demo.Setting(agent_class, training={{"n_episodes": 20}})}}
    for jobs in (1, 2):
        runs = demo.run_experiment(demo.GridWorld(4), settings, 3, jobs=jobs)[0]
        print([run["steps"] for run in runs])
"""


class SpawnedWorkerTest(CommandTest):
    def test_run_experiment_after_edit_under_main_guard_is_independent_of_jobs(self):
        results = set()
        for edit in [
            "pass",
            "DynaQAgent.planning_steps = 0",
            "BONUS = 9",
            "class LocalAgent(BonusAgent):\n    planning_steps = 1\nagent_class = LocalAgent",
            "agent_class = type('Unnamed', (BonusAgent,), {'planning_steps': 2})",
        ]:
            path = self.directory / "script.py"
            path.write_text(SCRIPT.format(edit=textwrap.indent(edit, "    ")))
            serial, parallel = self.run_successfully(path, PYTHONPATH=str(ROOT)).splitlines()
            self.assertEqual(parallel, serial, edit)
            results.add(serial)
        self.assertEqual(len(results), 5)
