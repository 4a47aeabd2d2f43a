"""Incorrect solutions, as edits of ORDINARY: (old text, new text, expected diagnosis).

The expected text must be in the mistake, the condition or the hint. If it is empty, no mistake may
be named. The edits and their diagnoses are model-labelled.
"""

STEP = "q[state, action] += alpha * (target - q[state, action])"
TARGET = "reward if done else reward + gamma * future"
SEARCH = """top = max(values)
    best = [a for a in range(len(values)) if values[a] == top]
    return rng.choice(best)"""
SEARCH_FROM_ZERO = """top, best = 0, 0
    for a, value in enumerate(values):
        if value > top:
            top, best = value, a
    return best"""
EXPLORE = "rng.randrange(len(values))"
NOT_THE_BEST = """greedy = rng.choice([a for a in range(len(values)) if values[a] == max(values)])
    if len(values) > 1 and rng.random() < epsilon:
        return rng.choice([a for a in range(len(values)) if a != greedy])
    return greedy
    if False:"""
CHOOSE = "action = choose_action(q[state], epsilon, rng)"
UPDATE = "q_update(q, state, action, reward, next_state, done, alpha, gamma)"
UPDATE_ARGUMENTS = "next_state, done, alpha"
CONVERGED = "if change < 1e-6:"
CHANGE = "abs(v[s] - old[s])"
SWEEPS = 'n = locals().get("n", 0) + 1\n        if n == {}:'
NEVER_RESET = (
    "while True:\n        change = 0.0  # for this sweep",
    "change = 0.0\n    while True:",
)
BEST_ACTION = """v[s] = max(
                sum(p * (r + gamma * old[n] * (not d)) for p, n, r, d in o) for o in transitions[s]
            )"""
FIRST_VISIT = "states[t] not in states[:t]"
PAST_THE_END = "(t + n >= len(values)) * gamma**n * values[-1]"
DRAW = "rng.choice(list(model))"

BOTH_UPDATES = [
    (TARGET, "reward + gamma * future", "although the episode has ended"),
    ("gamma * future", "future", "does not multiply Q of the next state by gamma"),
    (TARGET, "gamma * (reward + (0 if done else future))", "reward by gamma too"),
    ("reward + gamma * future", "gamma * (reward + future)", "reward by gamma too"),
    ("+= alpha *", "+=", "leave out alpha"),
    (STEP, "q[state, action] += alpha * target", "without first subtracting"),
    ("+= alpha", "-= alpha", "wrong sign"),
    ("q[next_state", "q[state", "row of the current state"),
    ("gamma * future", "gamma * max(0, future)", "never goes below 0"),
    (STEP, f"q = q.copy()\n    {STEP}", "do not store"),
    ("if done", "if not done", "swapped the cases"),
    ("reward if done", "0 if done", "only when done is True"),
    ("+= alpha", "= alpha", "only when the old value is not 0"),
    ("q[state, action] +=", "q[state] +=", "another entry"),
    (STEP, f"{STEP}\n    raise NotImplementedError", "left in from the template"),
    ("future =", "raise NotImplementedError\n    future =", "left in from the template"),
    ("+= alpha *", "+= 0.25 *", ""),
    (STEP, f"{STEP}\n    q[next_state] *= not done", ""),
    (STEP, f"{STEP}\n    q[state, action] = round(q[state, action], 2)", ""),
    (TARGET, "reward + future", "has ended. Your target does not multiply"),  # two at once
    (STEP, "q[state, action] = float('nan')", ""),
]

MISTAKES = {
    "discounted_return": [
        ("gamma**t * ", "", "without discounting"),
        ("gamma**t", "gamma ** (t + 1)", "first reward too"),
        ("total += gamma**t * reward", "total = gamma * total + reward", "reverse order"),
        ("    return total", "        return total", "only the first reward"),
        ("gamma**t", "gamma ** rewards.index(reward)", "only when two rewards are equal"),
        ("return total", "return np.array(rewards or [0]).dtype.type(total)", "integer array"),
        ("return total", "return [total]", "Return one number"),
        ("gamma**t", "(gamma ^ t)", "written with **"),
        ("gamma**t", "(gamma if t else 1)", "more than two rewards"),
        ("enumerate(rewards)", "enumerate(rewards[:100])", ""),
        ("* reward", "* int(reward)", "has a fraction"),
        ("return total", "return str(total)", ""),
        ("return total", "print(total)", "without `return`"),
    ],
    "choose_action": [
        ("< epsilon", "> epsilon", "above epsilon"),
        ("rng.choice(best)", "best[0]", "always take the first"),
        ("choice(best)", "choice(best if len(best) == len(values) else best[:1])", "only when all"),
        (SEARCH, SEARCH_FROM_ZERO, "starts from 0"),
        ("max(values)", "max(0, *values)", "only when all values are negative"),
        (EXPLORE, "rng.randrange(len(values) - 1)", "never pick the last"),
        ("if rng.random() < epsilon:", NOT_THE_BEST, "leave out the best"),
        ("< epsilon", "< 0", "never explore"),
        ("rng.choice(best)", "top", "not the value there"),
        ("rng.choice(best)", "best", "Return one action"),
        (
            "rng.random() < epsilon",
            "rng.randrange(10) < epsilon * 10",
            "epsilon is neither 0 nor 1",
        ),
        ("rng.random() < epsilon", "rng.randint(1, 100) < epsilon * 100", ""),
        (EXPLORE, "round(rng.random() * (len(values) - 1))", "epsilon is above 0"),
        ("values[a] == top", "top - values[a] < 1e-6", "values are close"),
        ("rng.choice(best)", "best[-1]", "only when values tie"),
        ("rng.choice(best)", "rng.choice(best[:2])", ""),
        ("max(values)", "max(-999999, *values)", "far below 0"),
        ("< epsilon", "< epsilon**2", ""),
        (EXPLORE, "rng.randint(0, len(values))", "from 0 to n - 1"),
        ("rng.choice(best)", "float(rng.choice(best))", ""),
        ("top =", "values -= 1\n    top =", ""),
    ],
    "q_update": [
        *BOTH_UPDATES,
        ("max(q[next_state])", "q[next_state].argmax()", "(argmax)"),
        ("max(q[next_state])", "q[next_state, action]", "action that was just taken"),
        ("max(q[next_state])", "q.max()", ""),
        ("max(q[next_state])", "max(q[next_state, :4])", ""),
    ],
    "sarsa_update": [
        *BOTH_UPDATES[:3],
        ("q[next_state, next_action]", "max(q[next_state])", "SARSA uses next_action"),
        ("q[next_state, next_action]", "q[next_state, action]", "action that was just taken"),
    ],
    "run_episode": [
        ("state = next_state", "pass", "set state to next_state"),
        ("break", "pass", "after the episode has ended"),
        ("range(max_steps)", "range(max_steps + 1)", "one step more"),
        ("range(max_steps)", "range(1, max_steps)", "one step fewer"),
        (UPDATE_ARGUMENTS, "next_state, done or step == max_steps - 1, alpha", "only truncated"),
        ("+= reward", "+= gamma**step * reward", "not your total"),
        (UPDATE_ARGUMENTS, "next_state, False, alpha", "only on the last step"),
        ("done, alpha, gamma", "done, gamma, alpha", "wrong order"),
        ("q[state], epsilon", "q[state], 0", "do not follow task 2"),
        ("q[state], epsilon", "q[state], epsilon * 0.999**step", ""),
        ("env.reset()", "0", "Call env.reset()"),
        (UPDATE, "pass", "does not change the array"),
        (UPDATE, f"q = {UPDATE}", "not `q = q_update"),
        (UPDATE, f"done or {UPDATE}", "only on the last step"),
        (
            CHOOSE,
            "action = later if step else choose_action(q[state], epsilon, rng)\n"
            "        later = choose_action(q[state], epsilon, rng)",
            "do not follow task 2",
        ),
        ("total = 0.0", "total = 0.0; rng.seed(42)", "same draws"),
        ("total = 0.0", "total = 0.0; rng = type(rng)(7)", "same draws"),
        ("range(max_steps)", "range(10**9)", ""),
    ],
    "value_iteration": [
        ("value += p", "value = p", "only the last outcome"),
        (
            "value += p * (r + later)",
            "value = r + later",
            "only when an action has several outcomes",
        ),
        ("p * (r + later)", "r + p * later", "reward by its outcome's probability"),
        ("max(action_values)", "sum(action_values) / len(action_values)", "mean over the actions"),
        ("action_values = []", "action_values = [0]", "starts from 0"),
        ("gamma * old", "old", "by gamma"),
        ("0.0 if done else ", "", "although the outcome ends"),
        ("(r + later)", "(0 if done else r + later)", "leave out the reward"),
        ("action_values = []", "action_values = [-1000]", "far below 0"),
        (
            "max(action_values)",
            "max(action_values, key=lambda value: value or -np.inf)",
            "exactly 0",
        ),
        ("[0.0] * len(transitions)", "np.array([0] * len(transitions))", "integer array"),
        ("list(v)", "v", "two names"),
        (CONVERGED, "if True:", "one or two sweeps"),
        (CONVERGED, "if abs(v[0] - old[0]) < 1e-6:", "every state has converged"),
        (CONVERGED, "if abs(v[-1] - old[-1]) < 1e-6:", "every state has converged"),
        (CONVERGED, "if abs(sum(v) - sum(old)) < 1e-6:", ""),
        (*NEVER_RESET, "reset to 0"),
        (CONVERGED, SWEEPS.format(100), "too few sweeps"),
        ("1e-6", "1e-3", "too few sweeps"),
        (CHANGE, "v[s] - old[s]", "with abs()"),
        (CHANGE, "old[s] - v[s]", "too few sweeps"),
        ("max(action_values)", "min(action_values)", ""),
        ("old[after]", "old[s]", ""),
        ("p * (r + later)", "(r + later) / len(outcomes)", ""),
        ("return v", "return v[:-1]", ""),
        ("return v", "return [round(x, 2) for x in v]", ""),
        ("return v", "return [float('nan')] * len(v)", ""),
        (CHANGE, "abs(v[s]) - abs(old[s])", "move back towards 0"),
        (CHANGE, "abs(abs(v[s]) - abs(old[s]))", "move back towards 0"),
    ],
    "policy_evaluation": [
        ("policy[s][a] * p", "p / len(transitions[s])", "same probability"),
        ("v[s] = value", BEST_ACTION, "take the best action"),
        ("0.0 if done else ", "", "although the outcome ends"),
        ("gamma * old", "old", "by gamma"),
        ("p * (r + later)", "(r + p * later)", "reward by its outcome's probability"),
        ("policy[s][a]", "(a == np.argmax(policy[s]))", "there are several actions"),
        ("policy[s][a]", "policy[s, a]", "list of lists"),
        ("policy[s][a]", "round(policy[s][a], 2)", ""),
        ("policy[s][a]", "policy[0][a]", "there are several actions"),
        (CONVERGED, "if True:", "one or two sweeps"),
        (CHANGE, "v[s] - old[s]", "with abs()"),
        (CHANGE, "abs(v[s]) - abs(old[s])", "move back towards 0"),
    ],
    "monte_carlo_update": [
        (FIRST_VISIT, "True", "at every visit"),
        ("states[:t]", "states[t + 1 :]", "the state's last"),
        ("gamma * later", "later", "without discounting"),
        (" + gamma * later", "", "only the reward of one step"),
        ("rewards[t]", "[*rewards, 0][t + 1]", "one step late"),
        ("alpha * ", "", "leave out alpha"),
        ("later = 0.0", "later, v = 0.0, v.copy()", "do not store"),
        ("(later - v[states[t]])", "later", "an old value is not 0"),
        ("reversed(range(len(states)))", "range(len(states))", "more than one step"),
        (FIRST_VISIT, "states[t] not in states[t - 1 : t]", "visited twice"),
        ("later = 0.0", "later = v[states[-1]]", ""),
    ],
    "n_step_targets": [
        ("t + n < len(rewards)", "False", "do not add the estimate"),
        ("values[t + n]", "values[t + n - 1]", "step t + n - 1"),
        ("< len(rewards)", "< len(rewards) - 1", "last step's estimate"),
        ("gamma**n * ", "", "do not discount the estimate"),
        ("gamma**n", "gamma", "by gamma, not"),
        ("gamma**n", "gamma**k", "gamma**(n - 1)"),
        ("targets = []", "targets, n = [], n + 1", "one step more"),
        ("targets = []", "targets, gamma = [], 1", "discount nothing"),
        ("targets.append(target)", "targets.append(int(target))", "integer array"),
        ("targets.append(target)", f"targets.append(target + {PAST_THE_END})", "reach the end"),
        ("< len(rewards)", "<= len(rewards)", "from 0 to n - 1"),
        ("return targets", "return targets[:-1]", ""),
        ("gamma**k", "gamma ** (t + k)", "gamma is not 1"),
    ],
    "dyna_replay": [
        ("reward if done else ", "", "although the episode has ended"),
        ("+= alpha *", "+=", "leave out alpha"),
        ("range(n)", "range(1, n)", "one update too few"),
        ("range(n)", "range(min(n, 1))", "only one update"),
        ("range(n)", "range(n + 1)", ""),
        ("range(n)", "range(min(n, len(model)))", "n is above 1"),
        (DRAW, "list(model)[0]", "a new draw"),
        (DRAW, "type(rng)(1).choice(list(model))", "a new draw"),
        (DRAW, f"(state, action) if _ else {DRAW}", "a new draw"),
        (DRAW, "rng.choice(list(model)[:3])", "a new draw"),
        ("list(model)", "model", ""),
    ],
}
