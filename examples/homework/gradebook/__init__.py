"""The gradebook CSV: a three-way merge with the teacher's edits, and the export of totals."""
