"""Convert an exception to a short message, the student's source line, and a hint."""

import linecache
import os
import re
import traceback

import numpy as np

from ..models import TaskResult
from ..tasks.comparison import INTEGER_ARRAY_HINT, InvalidResultError
from .limits import OUT_OF_MEMORY_STATUS, SUBMISSION_FILENAME, TimeLimitExceeded, is_student_frame

MAX_MESSAGE_LENGTH = 300
HINTS = {  # the first pattern that is found in the message selects the hint
    "^EOFError": "input() has no input to read during grading.",
    "'RecordingEnv' .* 'transitions'": "Call env.reset() before the first env.step().",
    "^NotImplementedError": "This line was left in from the template. Delete it.",
    "^None, which": (
        "A function returns None if it reaches its end without `return`. Printing is not returning."
    ),
    "'NoneType' object (is not subs|has no attr)": (
        "A variable is None here. A function without `return` returns None, so do not assign its "
        "result: write `q_update(q, ...)`, not `q = q_update(q, ...)`."
    ),
    r"^(array|[\[(]).*not a number": "Return one number, not a list or an array.",
    r"^(array|[\[(]).*not an action": "Return one action, not a list or an array.",
    r"\.\d.*not an action": "An action is an int: an index into `values`, not the value there.",
    "not an action|out of (range|bounds)": "An index into n items is an int from 0 to n - 1.",
    "list indices.*not tuple": "This is a list of lists. Write [a][b] instead of [a, b].",
    "only integers|indices must be": "An index, in [ ], must be an int.",
    "'(method|function|builtin_function_or_method)'": "To call a function, write ( ) after it.",
    "ndarray' object has no": "This is a numpy array. list(values) converts it to a list.",
    r"for \^": "In Python, a power is written with **.",
    "^NameError|^UnboundLocalError": "Check the spelling, and that the name is set or imported.",
    "values to unpack": "The number of names on the left must equal the number of values.",
    "positional argument": "Compare the parameters, and their order, with the template.",
    "truth value of an array": "This line uses an array where one number is needed.",
    "time limit": (
        "The code may be slow, or a loop's stopping condition may never become true. In sweeps, "
        "the largest change must be reset to 0 before each sweep."
    ),
}


def describe_exception(error: BaseException) -> TaskResult:
    """Return a failed result, located at the innermost frame of the student's code."""
    if isinstance(error, MemoryError):
        os._exit(OUT_OF_MEMORY_STATUS)  # only a new process has enough memory to continue
    message = f"{type(error).__name__}: {error}".removesuffix(": ")
    if isinstance(error, InvalidResultError | TimeLimitExceeded):
        message = str(error)
    hint = next((hint for pattern, hint in HINTS.items() if re.search(pattern, message)), "")
    location = ""
    for frame, line_number in traceback.walk_tb(error.__traceback__):
        if is_student_frame(frame):
            location = format_location(frame.f_code.co_filename, line_number)
            dtypes = {x.dtype.kind for x in frame.f_locals.values() if isinstance(x, np.ndarray)}
            if isinstance(error, TimeLimitExceeded) and dtypes == {"i"}:
                hint = INTEGER_ARRAY_HINT  # truncated values never converge
    if isinstance(error, SyntaxError):
        message = f"{type(error).__name__}: {error.msg}"
        location = format_location(str(error.filename), error.lineno)
    return TaskResult(actual=sanitize_line(message), location=location, hint=hint)


def format_location(filename: str, line_number: int | None) -> str:
    """Return a line of the student's code with its number, and its cell in a notebook."""
    if line_number is None:  # some jump instructions have no line number
        return ""
    line = linecache.getline(filename, line_number).strip()
    return sanitize_line(f"{filename.removeprefix(SUBMISSION_FILENAME)}line {line_number}: {line}")


def sanitize_line(text: str) -> str:
    """Truncate a student's text, and remove its line breaks and terminal control codes."""
    return "".join(char if char.isprintable() else " " for char in text[:MAX_MESSAGE_LENGTH])
