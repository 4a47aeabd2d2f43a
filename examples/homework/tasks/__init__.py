"""The ten tasks: test cases, expected results and known mistakes. See case.py."""
