"""Commands and modules that build on demo.py and gridworld.py. README.md is their manual."""
