"""Support for tests that edit a copy of the companion's source, as a student does."""

import runpy
from pathlib import Path
from types import SimpleNamespace

from examples import gridworld
from tests.support.commands import CommandTest


class EditedCopyTest(CommandTest):
    def write_copy(self, old, new):
        """Write the companion to the test directory with `old` replaced by `new`."""
        source = Path(gridworld.__file__).read_text()
        self.assertEqual(source.count(old), 1)
        path = self.directory / "gridworld.py"
        path.write_text(source.replace(old, new))
        return path

    def load_copy(self, old, new):
        """Return the namespace of a copy with `old` replaced by `new`."""
        return SimpleNamespace(**runpy.run_path(str(self.write_copy(old, new))))

    def load_transition_edit(self, *lines):
        """Return the namespace of a copy with `lines` typed into `transition`."""
        anchor = "next_state = self.get_neighbour(state, action)"
        return self.load_copy(anchor, "\n        ".join([anchor, *lines]))
