"""Gradescope's results.json for one submission."""

import json

from ..models import Grades
from .feedback import format_details, format_report


def format_gradescope_results(grades: Grades) -> bytes:
    tests = [
        {
            "name": task,
            "score": grade.scores[task],
            "max_score": 1,
            "output": "\n".join([result.status, *format_details(result)]),
        }
        for grade in grades.values()
        for task, result in grade.tasks.items()
    ]
    score = sum(sum(grade.scores.values()) for grade in grades.values())
    return json.dumps({"score": score, "output": format_report(grades), "tests": tests}).encode()
