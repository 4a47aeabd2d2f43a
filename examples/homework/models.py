"""The immutable values that the stages of the autograder exchange."""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import PurePosixPath

TRAINING_STAGE = "training"


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    NOT_ATTEMPTED = "not attempted"


@dataclass(frozen=True)
class SourceFile:
    path: PurePosixPath  # relative to the download
    cells: dict[str, str] = field(default_factory=dict)  # code by label; a .py file has one cell
    error: str = ""  # why it cannot be graded
    functions: dict[str, bool] = field(default_factory=dict)  # by task: False for a stub

    @property
    def name(self) -> str:
        return "/".join(self.path.parts)


@dataclass(frozen=True, eq=False)
class Submission:
    """One student's files in a download. A student of the roster may have none."""

    files: list[SourceFile]
    origin: str = ""  # identifies the student without a roster: see names.get_origin
    qualified_name: str = ""  # of the first file; with its directory, if it was given alone
    student_id: tuple = ()  # the cells of the roster's --id columns; empty if unmatched

    @property
    def label(self) -> str:
        return " ".join(self.student_id) or self.qualified_name


@dataclass(frozen=True)
class GradingConfig:
    tasks: list[str]
    time_limit: float  # CPU seconds for each test case or top-level statement
    train: bool  # whether to train an agent if tasks 1 to 6 pass


@dataclass(frozen=True)
class TaskResult:
    """The result of a stage: a task, a top-level statement or training."""

    status: Status = Status.FAILED
    actual: str = ""  # the student's result or exception
    location: str = ""  # the student's line that raised
    hint: str = ""
    call: str = ""  # source code of the simplest case that failed
    expected: str = ""  # its correct result, with the derivation
    condition: str = ""  # which cases fail
    mistakes: tuple = ()
    redefinition: str = ""  # where the function is defined, if more than once
    references: str = ""  # the reference implementations that replaced failed tasks


@dataclass(frozen=True)
class GradingResult:
    """The result of one file on the selected tasks of one template."""

    file: SourceFile
    tasks: dict[str, TaskResult] = field(default_factory=dict)  # empty if file.error is set
    errors: dict[str, TaskResult] = field(default_factory=dict)  # failed stages other than tasks
    training_report: str = ""

    @property
    def scores(self) -> dict[str, int]:
        return {task: int(result.status == Status.PASSED) for task, result in self.tasks.items()}


Grades = dict[str, GradingResult]  # one submission's result for each template
