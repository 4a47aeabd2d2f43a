"""Format grading results for a student, for the teacher and for Gradescope."""
