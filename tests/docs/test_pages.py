"""Documentation tests: snippets, quoted numbers, API names and links."""

import ast
import contextlib
import importlib
import operator
import re

import demo
from examples import gridworld
from examples.mdp.__main__ import main as run_mdp_command
from tests.examples import test_lab
from tests.support.commands import ROOT, CommandTest, call_and_capture

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("examples/**/*.md"), *ROOT.glob("tests/*.md")]
README = (ROOT / "README.md").read_text("utf-8")
API_REFERENCE = (ROOT / "examples" / "api.md").read_text("utf-8")


def find_links(page):
    """Return (target path, anchor) for each Markdown link in `page`."""
    targets = re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in targets]


def find_anchors(page):
    """Return the anchor that GitHub generates for each heading in `page`."""
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]


def evaluate_expression(expression):
    return eval(expression.replace("×", "*"))


def find_code_block(first_words):
    """Return the README's fenced code block that starts with `first_words`."""
    return re.search(rf"```\n({re.escape(first_words)}.*?)```", README, re.DOTALL)[1]


def resolve_name(dotted_name):
    """Return the attribute `dotted_name` of demo.py, or of a module in examples/."""
    module_name, _, attribute_name = dotted_name.partition(".")
    if hasattr(demo, module_name):
        return operator.attrgetter(dotted_name)(demo)
    return operator.attrgetter(attribute_name)(importlib.import_module(f"examples.{module_name}"))


class ReadmeTest(CommandTest):
    def test_readme_td_updates_match_agent(self):
        env = demo.GridWorld()
        agent = demo.QLearningAgent(100, 4)
        equations = re.findall(r"^Q\(\((\d), (\d)\), right\) = (.*) = (.*)$", README, re.MULTILINE)
        self.assertEqual([result for *_, result in equations], ["10", "0.94"])
        for row, col, expression, result in equations:
            env.reset()
            env.state = (int(row), int(col))
            state_idx = env.get_state_index(env.state)
            next_state, reward, done = env.step(3)
            agent.update(state_idx, 3, reward, env.get_state_index(next_state), done)
            self.assertAlmostEqual(agent.q[state_idx, 3], float(result))
            self.assertAlmostEqual(evaluate_expression(expression), float(result))

    def test_readme_bellman_backup_matches_value_iteration(self):
        equations = re.findall(r"(up|down|left|right): +(-0.1 .*?) += ([\d.]+)", README)
        optimal_q = demo.value_iteration(demo.GridWorld(), 0.95)
        expected = dict(zip(demo.GridWorld.action_names, optimal_q[97], strict=True))
        self.assertEqual(len(equations), 4)
        for action, expression, result in equations:
            self.assertAlmostEqual(evaluate_expression(expression), expected[action])
            self.assertAlmostEqual(float(result), expected[action], delta=0.005)

    def test_readme_quoted_report_matches_default_run(self):
        env = demo.GridWorld(seed=0)
        agent = demo.QLearningAgent(100, 4, seed=0)
        history = demo.train_agent(env, agent, verbose=False)
        result = demo.grade(env, agent, history)
        _, stdout, _ = call_and_capture(demo.print_grade, env, agent, result)
        self.assertIn(find_code_block("The learned policy"), stdout)

    def test_readme_quoted_companion_output_matches_default_run(self):
        _, stdout, _ = call_and_capture(gridworld.main, [])
        for excerpt in find_code_block("Values after").split("...\n"):
            self.assertIn(excerpt, stdout)

    def test_readme_quoted_mdp_backup_matches_command(self):
        argv = re.search(r"^python -m examples.mdp (.*)", README, re.MULTILINE)[1].split()
        with contextlib.chdir(self.directory):
            _, stdout, _ = call_and_capture(run_mdp_command, [*argv, "--solve-only"])
        self.assertIn(find_code_block("search:"), stdout)

    def test_readme_policy_enters_trap_added_after_training(self):
        row, col = re.search(r"Add a trap at \((\d), (\d)\)", README).groups()
        env = demo.GridWorld(seed=0)
        agent = demo.QLearningAgent(100, 4, seed=0)
        demo.train_agent(env, agent, verbose=False)
        env.traps.add((int(row), int(col)))
        self.assertEqual(demo.grade(env, agent)["outcome"], "trap")

    def test_readme_reference_table_names_existing_functions(self):
        reference_table = README.partition("## Reference")[2]
        names = re.findall(r"\| `([\w.]+)` \|$", reference_table, re.MULTILINE)
        self.assertIn("QLearningAgent.update", names)
        for name in names:
            self.assertTrue(callable(resolve_name(name)), name)

    def test_readme_math_uses_delimiters_that_markdown_preserves(self):
        # GitHub applies Markdown's emphasis and escapes inside $...$, but not inside $`...`$.
        inline_math = r"(?<=\s)\$`[^`|<\n]+`\$(?!\w)"
        self.assertRegex(README, inline_math)
        self.assertNotIn("$", re.sub(inline_math, "", README))

    def test_readme_test_command_matches_ci(self):
        command = re.search(r"^python3 .* unittest discover$", README, re.MULTILINE)[0]
        self.assertIn(command, (ROOT / ".ci" / "run").read_text("utf-8"))


class ApiReferenceTest(CommandTest):
    def test_snippets_run_in_order_write_documented_files(self):
        code = "\n".join(re.findall(r"```python\n(.*?)```", README + API_REFERENCE, re.DOTALL))
        with contextlib.chdir(self.directory):
            status, stdout, stderr = call_and_capture(exec, code, {"__name__": "snippets"})
        self.assertEqual((status, stderr), (0, ""))
        self.assertRegex(stdout, r"(?s)^0.0\n.*policy is optimal.*cautious +\d/5")
        file_names = {path.name for path in self.directory.iterdir()}
        self.assertEqual(file_names, {"overview.png", "table.npy", "agents.png"})

    def test_examples_and_lab_use_only_documented_names(self):
        modules = ["agents", "changing_maze", "coin", "random_walk", "worlds"]
        sources = [(ROOT / "examples" / f"{module}.py").read_text("utf-8") for module in modules]
        used_names = set()
        for source in [*sources, *test_lab.CODE]:
            for node in ast.walk(ast.parse(source)):
                if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "demo":
                    used_names.add(node.attr)
                if isinstance(node, ast.ImportFrom) and node.module == "demo":
                    used_names.update(alias.name for alias in node.names)
        documented_names = set(re.findall(r"`(\w+)", API_REFERENCE))
        self.assertIn("GridWorld", used_names)
        self.assertEqual(used_names - documented_names, set())

    def test_api_reference_functions_and_fields_match_demo(self):
        for name in re.findall(r"^\| `(\w+)\(", API_REFERENCE, re.MULTILINE):
            self.assertTrue(hasattr(demo, name), name)
        for field in [*demo.Run.__annotations__, *demo.History.__annotations__]:
            self.assertIn(f"`{field}`", API_REFERENCE)

    def test_links_in_all_pages_resolve(self):
        for page in PAGES:
            for path, anchor in find_links(page):
                self.assertTrue(path.exists(), (page, path))
                if anchor:
                    self.assertIn(anchor, find_anchors(path), page)
