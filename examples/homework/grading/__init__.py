"""Run one source file in a worker process, score its functions and diagnose their mistakes."""
