"""Code shared by the commands. Of this project, it imports demo.py only."""
