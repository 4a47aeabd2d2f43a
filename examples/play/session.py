"""The state behind the window: time steps, updates and edits of the environment. No rendering."""

import demo
from demo import Cell, InputError, QLearningAgent
from examples.agents import SarsaAgent
from examples.play.planner import Planner
from examples.play.update_trace import Transition, UpdateTrace, trace_action, trace_update

SMALL_MAP = ["S...", ".#.T", "...G"]
EDITABLE_SYMBOLS = [".", "#", "T"]  # floor, wall and trap, in the order that clicks cycle through


class Session:
    """An environment, its optimal solution, and an agent that learns one time step at a time."""

    def __init__(self, env: demo.GridWorld, agent: QLearningAgent, max_steps: int) -> None:
        self.env = env
        self.agent = agent
        self.max_steps = max_steps
        self.solve_env(agent.gamma)
        self.reset()

    def reset(self) -> None:
        """Restore the initial Q-table and epsilon. Keep alpha, gamma and the edited cells."""
        self.agent.reset()
        self.planner = Planner(self.env, self.solution)
        self.env.reseed(self.agent.seed)
        self.previous_q_table = self.agent.q.copy()  # before the last step
        self.total_steps = 0
        self.episode = 0
        self.step_text = ""  # the last transition, and how its action was selected
        self.updates: list[UpdateTrace] = []  # made during the last step
        self.pending_transition: Transition | None = None  # SARSA's update needs the next action
        self.episode_text = ""  # summary of the last completed episode
        self.start_episode()

    def start_episode(self) -> None:
        self.env.reset()
        self.episode += 1
        self.episode_steps = 0
        self.episode_return = 0.0

    def end_episode(self, outcome: str) -> None:
        self.apply_pending_update()
        self.agent.end_episode()
        length = demo.format_count(self.episode_steps, "step")
        summary = f"after {length}, with undiscounted return {self.episode_return:z.6g}"
        self.episode_text = f"Episode {self.episode:,} {outcome} {summary}."
        self.start_episode()

    # ---- Time steps ----

    def take_user_step(self, action: int) -> None:
        self.start_step(action)
        if isinstance(self.agent, SarsaAgent):
            self.agent.next_action = None  # this step consumes it
        self.take_step(action, "selected by you")

    def take_agent_step(self) -> None:
        self.start_step()
        action, selection = trace_action(self.agent, self.env.get_state_index(self.env.state))
        self.take_step(action, selection)

    def start_step(self, action: int | None = None) -> None:
        self.previous_q_table = self.agent.q.copy()
        self.updates = []
        self.apply_pending_update(action)

    def apply_pending_update(self, next_action: int | None = None) -> None:
        """Learn from the pending transition. If `next_action` is None, the agent selects it."""
        if self.pending_transition:
            self.updates.append(trace_update(self.agent, self.pending_transition, next_action))
            self.pending_transition = None

    def take_step(self, action: int, selection: str) -> None:
        """Take `action` and learn from it: one iteration of the loop in demo.run_episode."""
        env = self.env
        state = env.state
        _, intended_state, _, _ = env.transitions(state, action)[0]
        next_state, reward, done = env.step(action)
        self.total_steps += 1
        counters = f"Step {self.total_steps:,} (episode {self.episode:,})"
        connective = "to" if next_state == intended_state else "slipped to"
        movement = f"{demo.get_action_labels(env)[action]} from {state} {connective} {next_state}"
        self.step_text = f"{counters}: {movement}, reward {reward:z.6g}; {selection}"
        state_idx = env.get_state_index(state)
        next_state_idx = env.get_state_index(next_state)
        self.pending_transition = Transition(state_idx, action, reward, next_state_idx, done)
        if not isinstance(self.agent, SarsaAgent):
            self.apply_pending_update()
        self.episode_steps += 1
        self.episode_return += reward
        if done:
            self.end_episode("terminated")
        elif self.episode_steps >= self.max_steps:
            self.end_episode("was truncated at the step limit")

    # ---- Edits. A rejected edit raises InputError and changes nothing ----

    def solve_env(self, gamma: float) -> None:
        """Compute the optimal solution for `gamma`, and set the agent's gamma to it."""
        solution = demo.AnswerKey(self.env, gamma)
        if not solution.model.available.all():
            raise demo.InputError("the window requires every action to be available in every state")
        self.solution = solution
        self.planner = Planner(self.env, self.solution)
        self.agent.gamma = gamma

    def edit_cell(self, cell: Cell, offset: int) -> None:
        """Change `cell` to the next (offset=1) or previous (offset=-1) of EDITABLE_SYMBOLS.

        The agent is not notified: its Q-table, and Dyna-Q's model, are unchanged.
        """
        env = self.env
        old_symbol = env.symbol(cell)
        if old_symbol not in EDITABLE_SYMBOLS:
            raise InputError(f"cell {cell} is fixed in this environment")
        symbol_index = (EDITABLE_SYMBOLS.index(old_symbol) + offset) % len(EDITABLE_SYMBOLS)
        self.set_symbol(cell, EDITABLE_SYMBOLS[symbol_index])
        try:
            if env.goals or env.exits:  # a continuing task has no terminal state to reach
                demo.check_reachable(env)
            self.solve_env(self.agent.gamma)
        except InputError:
            self.set_symbol(cell, old_symbol)
            raise
        if env.state not in env.states():  # the edit made the current state unreachable
            self.end_episode("was truncated by an edit")

    def set_symbol(self, cell: Cell, symbol: str) -> None:
        for cell_symbol, cells in [("#", self.env.walls), ("T", self.env.traps)]:
            cells.discard(cell)
            if symbol == cell_symbol:
                cells.add(cell)
