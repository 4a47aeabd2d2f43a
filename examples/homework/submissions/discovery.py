"""Group the files of a download into submissions, and select the files and tasks to grade."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import chain, filterfalse
from pathlib import Path, PurePosixPath
from zipfile import is_zipfile

import demo

from ..models import SourceFile, Submission
from ..tasks.registry import TEMPLATE_TASKS
from .archive import read_tree
from .names import COMMON_NAME, GENERIC_NAME, get_origin
from .roster import Roster

PROJECT_ROOT = Path(demo.__file__).parent
PROJECT_PATH = re.compile(
    r"(?:^|/)((examples|tests|images|outputs)(/.*)?"
    r"|demo\.py|README\.md|CHANGELOG\.md|requirements\.txt|pyproject\.toml)$"
)
# A directory with such a name holds a class, even if only one student has submitted.
CLASS_DIRECTORY = re.compile(r"(?i)(week|class|download|(re)?submissions)[-_ ]?\d?\d?(\.zip)?")


def is_single_file(download: Path) -> bool:
    return download.is_file() and not is_zipfile(download)


def is_candidate(file: SourceFile) -> bool:
    return bool(file.functions or file.error)


def is_project_file(file: SourceFile) -> bool:
    """Return whether a file is this project's, by its path. An edited template is a student's."""
    if file.path.name in ("template.py", "template_2.py"):
        return not (file.error or any(file.functions.values()))
    match = PROJECT_PATH.search(file.name)
    if not match or (file.functions and COMMON_NAME.fullmatch(file.path.name)):
        return False
    return not is_candidate(file) or (PROJECT_ROOT / match[1]).exists()


def read_download(download: Path, excluded_paths: list[Path]) -> list[SourceFile]:
    """Return the files of `download`, and its directories that hold none, except the project's."""
    if is_single_file(download):
        return list(read_tree(download, PurePosixPath(download.name)))
    files: dict = {}
    for file in read_tree(download, PurePosixPath()):
        if file.error and not file.name:
            raise demo.InputError(f"{download}: {file.error}")
        files |= {parent: SourceFile(parent) for parent in file.path.parents}
        files[file.path] = file
    paths = [
        path
        for path, file in files.items()
        if file.name and download / path not in excluded_paths and not is_project_file(file)
    ]
    directories = {parent for path in paths for parent in path.parents}
    return [files[path] for path in sorted(paths) if path not in directories]


def mask_numbers(file: SourceFile) -> tuple[str, str]:
    """Return the origin of `file`, and its name without the numbers between underscores."""
    return get_origin(file.path), re.sub(r"(?<=_)\d+_", "", file.name)


def group_by_origin(files: list[SourceFile]) -> dict[str, list[SourceFile]]:
    """Group files by student. A file without code joins its neighbor, or forms its own group."""
    groups = defaultdict(list)
    child_origins = defaultdict(set)  # by directory
    code_directories: set = set()
    candidates = list(filter(is_candidate, files))
    has_named_file = any(get_origin(file.path) for file in candidates)
    # An LMS never gives one student's files names that differ only in a number.
    name_counts = Counter(map(mask_numbers, candidates))
    for file in candidates:
        origin = get_origin(file.path)
        if name_counts[mask_numbers(file)] > 1:
            origin = file.name
        if has_named_file and not origin:  # in a class, mine.py and mine.ipynb may be two students'
            origin = f"/{file.name}"
        groups[origin].append(file)
        child_origins[file.path.parent].add(origin)
        code_directories.update(file.path.parents)
    for file in filterfalse(is_candidate, files):
        path = file.path
        while path.parent.name and path.parent not in code_directories:
            path = path.parent
        origin = get_origin(path.parent)
        if path.parent.name and len(child_origins[path.parent]) == 1:
            [origin] = child_origins[path.parent]
        elif origin not in groups:
            origin = get_origin(path)
        groups[origin].append(replace(file, path=path))
    return groups


def find_submissions(download: Path, files: list[SourceFile], roster: Roster | None) -> list:
    """Return a submission for each student of the roster, and then the unmatched ones."""
    directory = download.parent if is_single_file(download) else download
    context = get_context(directory)
    groups = group_by_origin(files)
    code_files = [group[0] for group in groups.values() if is_candidate(group[0])]
    # One file for each template is what a single student submits.
    has_repeated_template = len(code_files) > len(set(map(get_main_template, code_files)))
    is_class = has_repeated_template or CLASS_DIRECTORY.fullmatch(download.name)
    submissions = {}
    for origin, group in groups.items():
        path = group[0].path
        if not origin:  # such as mine.py: only the enclosing directory can name the student
            group = [replace(file, path=context / file.path) for file in group]
        submissions[path] = Submission(group, origin, str(path))
        if not (is_class and get_origin(path)) or GENERIC_NAME.fullmatch(origin):
            absolute_origin = get_origin(PurePosixPath("/", *directory.parts[1:], path))
            if origin.startswith("/"):
                absolute_origin += origin
            submissions[path] = Submission(group, absolute_origin, str(context / path))
    if not roster:
        return list(submissions.values())

    paths = list(submissions)
    matches = roster.match_paths(paths) or roster.match_paths(paths, context)
    if len(code_files) > 2 and not matches:
        raise demo.InputError(f"--id {' '.join(roster.id_titles)} matches no name in {download}")
    matched: dict = defaultdict(lambda: Submission([]))
    for path, student_id in matches.items():
        submission = submissions.pop(path)
        matched[student_id] = replace(
            submission, files=matched[student_id].files + submission.files
        )
    student_ids = chain(*roster.students.values())
    enrolled = [replace(matched[student_id], student_id=student_id) for student_id in student_ids]
    return enrolled + list(submissions.values())


def get_context(path: Path) -> PurePosixPath:
    """Return the end of `path`, from the last directory whose name could be a student's."""
    for directory in [path, *path.parents]:
        if directory in (Path.cwd(), Path.home()):
            break
        if directory.is_dir() and not COMMON_NAME.fullmatch(directory.name):
            return PurePosixPath(*path.relative_to(directory.parent).parts)
    return PurePosixPath(*path.relative_to(directory).parts)


def get_main_template(file: SourceFile) -> str:
    """Return the template of which `file` defines the larger fraction."""
    first, second = [
        len(file.functions.keys() & tasks) / len(tasks) for tasks in TEMPLATE_TASKS.values()
    ]
    return "7-10" if second > first or (second and "mine2" in file.path.name) else "1-6"


def get_default_tasks(submissions: list[Submission]) -> list[str]:
    """Return the tasks of each template that is over half as frequent as the most frequent."""
    counts: Counter = Counter()
    for submission in submissions:
        counts.update({get_main_template(file) for file in submission.files if file.functions})
    templates = [name for name in counts if 2 * counts[name] > max(counts.values())]
    return [task for name in templates or ["1-6"] for task in TEMPLATE_TASKS[name]]


def select_files(submission: Submission, template: str, earlier_score: int) -> list[SourceFile]:
    """Return the files to grade for a template. If there is none, return one with an error.

    `earlier_score` is the number of the template's tasks that the student has already passed.
    """
    if not submission.files:
        return [SourceFile(PurePosixPath(), error=f"no submission for tasks {template}")]
    tasks = TEMPLATE_TASKS[template]
    files = []
    for file in submission.files:
        task_count = len(file.functions.keys() & tasks)
        # A file for one template may contain helpers from the other, which are not a resubmission.
        has_only_helpers = get_main_template(file) != template and (
            "mine2" in file.path.name or task_count < earlier_score
        )
        if file.error or task_count == len(tasks) or (task_count and not has_only_helpers):
            files.append(file)
    attempts = [file for file in files if file.error or any(map(file.functions.get, tasks))]
    error = f"no .py file or notebook implements a function of tasks {template}"
    return attempts or files or [SourceFile(submission.files[0].path, error=error)]
