"""The interactive window. Run it with: python -m examples.play

session.py       time steps, episodes and edits of the environment
update_trace.py  records the terms of an agent's update
planner.py       value iteration, one sweep at a time
status_text.py   formats the last update and the evaluation of the greedy policy
controller.py    handles keys, sliders and clicks
glyphs.py        renders text as paths
grid_view.py     draws values on one grid
window.py        layout and frame rendering
"""
