"""Read the files of a download, including those in nested directories and zips."""

import io
import json
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import takewhile
from pathlib import Path, PurePosixPath
from tempfile import TemporaryFile
from typing import IO
from zipfile import ZipFile

from ..grading.statements import split_statements
from ..models import SourceFile
from ..tasks.registry import TASKS

MAX_FILE_MB = 200  # of text. Hidden and binary files are never read in full
SNIFF_BYTES = 4096
HIDDEN_NAME = re.compile(r"\.[^.].*|__MACOSX|__pycache__|site-packages|Thumbs\.db|desktop\.ini")
SOURCE_NAME = re.compile(r"^$|\.(py|ipynb|zip)(\.json|\.txt)?$", re.IGNORECASE)
TASK_DEFINITION = re.compile(r"(?m)^ ?(?:def +|(?=\w+ *=))(" + "|".join(TASKS) + r")\b")
# IPython does not run the body of a cell magic as Python, except for these.
OTHER_CELL_MAGIC = re.compile(r"(?:\s|#.*)*+%%(?!(time|capture|prun|writefile|file)\b)")
WRITEFILE_MAGIC = re.compile(r"\s*%%(write)?file\b")


def read_notebook(text: str) -> dict[str, str]:
    """Return the cells that IPython would run as Python, by label."""
    written_cells: dict = {}
    executed_cells: dict = {}
    for number, cell in enumerate(json.loads(text)["cells"], 1):
        code = "".join(cell["source"])
        if cell["cell_type"] == "code" and not OTHER_CELL_MAGIC.match(code):
            first_line = re.search(r"(?m)^([ \t]*)[^\s#%]", code)
            if first_line:  # IPython removes the indentation of a whole cell
                code = re.sub(f"(?m)^{first_line[1]}", "", code)
            cells = written_cells if WRITEFILE_MAGIC.match(code) else executed_cells
            cells[f"cell {number}, "] = re.sub(r"(?m)^([ \t]*)%time +", r"\1", code)
    if not written_cells:
        return executed_cells
    # A student may work in a `%%writefile mine.py` cell, unless other cells implement its tasks.
    implemented = find_functions(executed_cells).items()
    if find_functions(written_cells).keys() <= {name for name, has_body in implemented if has_body}:
        return executed_cells
    return written_cells | executed_cells


def find_functions(cells: dict[str, str]) -> dict[str, bool]:
    """Return the tasks that `cells` define, with False for a stub."""
    functions: dict[str, bool] = {}
    for code in filter(TASK_DEFINITION.search, cells.values()):
        try:
            for statement in split_statements(code):
                if statement.name in TASKS and not functions.get(statement.name):
                    functions[statement.name] = not statement.is_stub
        except (ValueError, RecursionError, MemoryError):  # the worker reports the cause
            functions |= dict.fromkeys(TASK_DEFINITION.findall(code), True)
    return functions


def read_source(path: PurePosixPath, stream: IO[bytes]) -> SourceFile:
    """Read Python or a notebook, as its content shows, and find the tasks that it defines."""
    content = stream.read(MAX_FILE_MB * 10**6 + 1)
    if len(content) > MAX_FILE_MB * 10**6:
        raise ValueError(f"it is larger than {MAX_FILE_MB} MB")
    text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", errors="replace").read()
    if re.match(r"\s*<[!\w]", text):
        raise ValueError("it is a web page")
    cells = read_notebook(text) if re.match(r"\s*{", text) else {"": text}
    functions = find_functions(cells)
    is_source = functions or path.suffix.lower() in (".py", ".ipynb")
    return SourceFile(path, cells if is_source else {}, functions=functions)


def read_file(path: PurePosixPath, open_file: Callable) -> Iterator[SourceFile]:
    """Yield a file, or its members if it is a zip."""
    try:
        with open_file() as stream:
            prefix = stream.read(SNIFF_BYTES)
            stream.seek(0)
            if b"\0" not in prefix:
                yield read_source(path, stream)
            elif prefix.startswith(b"PK"):
                with TemporaryFile() as copy:  # seeking in a nested zip is very slow
                    shutil.copyfileobj(stream, copy)
                    yield SourceFile(path)
                    yield from read_zip(path, ZipFile(copy))
            else:
                raise ValueError("it is not UTF-8 text")
    except Exception as error:  # a damaged zip or notebook can raise almost any type
        yield describe_unreadable(path, error)


def describe_unreadable(path: PurePosixPath, error: Exception) -> SourceFile:
    """Return a file without code. It has an error only if its name suggests code."""
    if SOURCE_NAME.search(path.name) or isinstance(error, PermissionError):
        cause = getattr(error, "strerror", None) or error
        return SourceFile(path, error=f"it cannot be read: {cause}")
    return SourceFile(path)


def read_zip(path: PurePosixPath, archive: ZipFile) -> Iterator[SourceFile]:
    """Yield the members of a zip. Nothing is extracted, so their paths are only labels."""
    for member in archive.filelist:
        name = member.filename
        with suppress(UnicodeError):  # macOS writes UTF-8 without setting the flag
            name = name.encode("cp437").decode()
        parts = re.split(r"[/\\]", name.lstrip("/"))
        visible_parts = list(takewhile(lambda part: not HIDDEN_NAME.fullmatch(part), parts))
        member_path = path.joinpath(*visible_parts)
        if member.is_dir() or visible_parts != parts:
            yield SourceFile(member_path)
        else:
            yield from read_file(member_path, partial(archive.open, member))


def read_tree(source: Path, path: PurePosixPath) -> Iterator[SourceFile]:
    """Yield `source` and everything in it. Directories are included, since one may be empty."""
    try:
        source.stat()  # raises for a broken link
        if source.is_file():
            yield from read_file(path, partial(source.open, "rb"))
        elif not any(map(source.samefile, source.parents)):  # a link may form a cycle
            yield SourceFile(path)
            for child in source.iterdir():
                if not HIDDEN_NAME.fullmatch(child.name):
                    yield from read_tree(child, path / child.name)
    except OSError as error:
        yield describe_unreadable(path, error)
