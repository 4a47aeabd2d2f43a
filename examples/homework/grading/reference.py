"""Reference implementations that replace failed tasks, so that one mistake costs one task."""

import inspect
import re
from types import ModuleType
from typing import Any

from .. import template
from ..tasks.action_selection import ActionCase
from ..tasks.returns import ReturnCase
from ..tasks.td_updates import UpdateCase
from ..tasks.value_iteration import ValueIterationCase
from .statements import parse_parameters

REPLACEABLE_TASKS = [
    "discounted_return",
    "choose_action",
    "q_update",
    "sarsa_update",
    "value_iteration",
]


class ReferenceFunction:
    """A correct function with the calling convention of the student's own, which callers rely on.

    The convention is read from the source of the student's function, since that may not run.
    """

    def __init__(self, task: str, source: str) -> None:
        self.task = task
        self.source = source
        self.was_called = False
        self.uses_template_order = False
        self.template_signature = inspect.signature(getattr(template, task))
        self.student_signature = self.template_signature
        expected = self.template_signature.parameters
        actual = parse_parameters(source)
        added_names = [name for name in actual if name not in expected]
        removed_names = [name for name in expected if name not in actual]
        self.aliases = dict(zip(added_names, removed_names, strict=False))
        order = [self.aliases.get(name, name) for name in actual]
        if sorted(order) == sorted(expected):
            self.student_signature = inspect.Signature([expected[name] for name in order])
        self.is_reordered = list(self.student_signature.parameters) != list(expected)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self.was_called = True
        signature = self.template_signature if self.uses_template_order else self.student_signature
        kwargs = {self.aliases.get(name, name): value for name, value in kwargs.items()}
        arguments = signature.bind(*args, **kwargs).arguments
        if self.task == "discounted_return":
            return ReturnCase(**arguments).compute_expected()
        if self.task == "value_iteration":
            return ValueIterationCase(**arguments).values
        if self.task == "choose_action":
            weights = ActionCase(list(arguments["values"]), arguments["epsilon"]).compute_expected()
            return arguments["rng"].choices(range(len(weights)), weights)[0]
        arguments.setdefault("next_action", None)
        update = UpdateCase(**arguments)
        value = update.new_value
        arguments["q"][update.state, update.action] = value
        # Return what the student's update returns: None, the table or the new value.
        returned = re.search(r"\n +return +(?!None)(\S+)", self.source)
        if not returned:
            return None
        return update.q if f"{returned[1]}[" in self.source else value

    def install_in(self, module: ModuleType) -> None:
        """Replace the student's function, under every name that is bound to it."""
        student_function = vars(module).setdefault(self.task, self)
        for name, value in list(vars(module).items()):
            if value is student_function:
                setattr(module, name, self)
