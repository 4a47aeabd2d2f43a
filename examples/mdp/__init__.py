"""Finite MDPs that are given as a table of transitions. README.md is the manual."""

from examples.mdp.env import TabularEnv

from_csv = TabularEnv.from_csv
from_arrays = TabularEnv.from_arrays
from_gymnasium = TabularEnv.from_gymnasium
