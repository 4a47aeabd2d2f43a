"""Five correct solutions, as text. They share no code with the autograder."""

ORDINARY = """import numpy as np


def discounted_return(rewards, gamma):
    total = 0.0
    for t, reward in enumerate(rewards):
        total += gamma**t * reward
    return total


def choose_action(values, epsilon, rng):
    if rng.random() < epsilon:
        return rng.randrange(len(values))
    top = max(values)
    best = [a for a in range(len(values)) if values[a] == top]
    return rng.choice(best)


def q_update(q, state, action, reward, next_state, done, alpha, gamma):
    future = max(q[next_state])
    target = reward if done else reward + gamma * future
    q[state, action] += alpha * (target - q[state, action])


def sarsa_update(q, state, action, reward, next_state, next_action, done, alpha, gamma):
    future = q[next_state, next_action]
    target = reward if done else reward + gamma * future
    q[state, action] += alpha * (target - q[state, action])


def run_episode(env, q, epsilon, alpha, gamma, max_steps, rng):
    state = env.reset()
    total = 0.0
    for step in range(max_steps):
        action = choose_action(q[state], epsilon, rng)
        next_state, reward, done = env.step(action)
        q_update(q, state, action, reward, next_state, done, alpha, gamma)
        total += reward
        state = next_state
        if done:
            break
    return total


def value_iteration(transitions, gamma):
    v = [0.0] * len(transitions)
    while True:
        change = 0.0  # for this sweep
        old = list(v)
        for s in range(len(transitions)):
            action_values = []
            for outcomes in transitions[s]:
                value = 0.0
                for p, after, r, done in outcomes:
                    later = 0.0 if done else gamma * old[after]
                    value += p * (r + later)
                action_values.append(value)
            v[s] = max(action_values)
            change = max(change, abs(v[s] - old[s]))
        if change < 1e-6:
            return v


def policy_evaluation(transitions, policy, gamma):
    v = [0.0] * len(transitions)
    while True:
        change = 0.0  # for this sweep
        old = list(v)
        for s in range(len(transitions)):
            value = 0.0
            for a, outcomes in enumerate(transitions[s]):
                for p, after, r, done in outcomes:
                    later = 0.0 if done else gamma * old[after]
                    value += policy[s][a] * p * (r + later)
            v[s] = value
            change = max(change, abs(v[s] - old[s]))
        if change < 1e-6:
            return v


def monte_carlo_update(v, states, rewards, alpha, gamma):
    later = 0.0
    for t in reversed(range(len(states))):
        later = rewards[t] + gamma * later
        if states[t] not in states[:t]:
            v[states[t]] += alpha * (later - v[states[t]])


def n_step_targets(rewards, values, n, gamma):
    targets = []
    for t in range(len(rewards)):
        target = 0.0
        for k, reward in enumerate(rewards[t : t + n]):
            target += gamma**k * reward
        if t + n < len(rewards):
            target += gamma**n * values[t + n]
        targets.append(target)
    return targets


def dyna_replay(q, model, n, alpha, gamma, rng):
    for _ in range(n):
        state, action = rng.choice(list(model))
        reward, next_state, done = model[state, action]
        target = reward if done else reward + gamma * max(q[next_state])
        q[state, action] += alpha * (target - q[state, action])
"""

# Arrays, numpy scalars, and an unseeded generator.
NUMPY = """
import numpy as np

generator = np.random.default_rng()


def discounted_return(rewards, gamma):
    return np.dot(gamma ** np.arange(len(rewards)), rewards)


def choose_action(values, epsilon, rng):
    if generator.random() < epsilon:
        return generator.integers(values.size)
    best = (values == values.max()).nonzero()[0]
    return best[int(generator.random() * best.size)]


def q_update(q, state, action, reward, next_state, done, alpha, gamma):
    target = reward + gamma * q[next_state].max() * (1 - done)
    q[state, action] = (1 - alpha) * q[state, action] + alpha * target


def sarsa_update(q, state, action, reward, next_state, next_action, done, alpha, gamma):
    target = reward + gamma * q[next_state, next_action] * (1 - done)
    q[state, action] = (1 - alpha) * q[state, action] + alpha * target


def run_episode(env, q, epsilon, alpha, gamma, max_steps, rng):
    state, rewards, done = env.reset(), [], False
    while not done and len(rewards) < max_steps:
        action = choose_action(q[state], epsilon, rng)
        after, reward, done = env.step(action)
        q_update(q, state, action, reward, after, done, alpha, gamma)
        rewards.append(reward)
        state = after
    return np.sum(rewards)


def value_iteration(transitions, gamma):
    n, m = len(transitions), len(transitions[0])
    expected_rewards, continuation = np.zeros((n, m)), np.zeros((n, m, n))
    for s, a in np.ndindex(n, m):
        for p, after, r, done in transitions[s][a]:
            expected_rewards[s, a] += p * r
            continuation[s, a, after] += p * (not done)
    v = np.zeros(n)
    while True:
        v, old = (expected_rewards + gamma * continuation @ v).max(axis=1), v
        if np.abs(v - old).max() < 1e-4 * (1 - gamma) / gamma:
            return v


def policy_evaluation(transitions, policy, gamma):
    expected_rewards, matrix = np.zeros(len(transitions)), np.eye(len(transitions))
    for (s, a), probability in np.ndenumerate(policy):
        for p, after, r, done in transitions[s][a]:
            expected_rewards[s] += probability * p * r
            matrix[s, after] -= gamma * probability * p * (not done)
    return np.linalg.solve(matrix, expected_rewards)


def monte_carlo_update(v, states, rewards, alpha, gamma):
    seen, firsts = np.unique(states, return_index=True)
    returns = np.array([np.polyval(rewards[t:][::-1], gamma) for t in firsts])
    v[seen] = (1 - alpha) * v[seen] + alpha * returns


def n_step_targets(rewards, values, n, gamma):
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(rewards, (0, n - 1)), n)
    return windows @ gamma ** np.arange(n) + gamma**n * np.pad(values, (0, n))[n:]


def dyna_replay(q, model, n, alpha, gamma, rng):
    entries = list(model.items())
    for index in generator.integers(len(entries), size=n):
        key, (reward, after, done) = entries[index]
        q[key] = (1 - alpha) * q[key] + alpha * (reward + gamma * q[after].max() * (1 - done))
"""

# Prints, top-level tests, short and 0.4 parameter names, mutated lists, in-place sweeps.
VERBOSE = """
import random


def discounted_return(rs, g):
    total = 0
    while rs:
        total = rs.pop() + g * total
    return total


def choose_action(row, eps, rng):
    order = list(range(len(row)))
    random.shuffle(order)
    return order[0] if random.random() >= 1 - eps else max(order, key=lambda a: row[a])


def q_update(q, s, a, r, s2, done, alpha, g):
    sarsa_update(q, s, a, r, s2, q[s2].argmax(), done, alpha, g)
    return q


def sarsa_update(q, s, a, r, s2, a2, done, alpha, g):
    if not done:
        r += g * q[s2][a2]
    q[s][a] -= alpha * (q[s][a] - r)


def run_episode(env, q, eps, alpha, g, limit, rng):
    s = env.reset()
    rs = []
    while True:
        a = choose_action(row=q[s], eps=eps, rng=rng)
        s2, r, done = env.step(a)
        q_update(q, s, a, r, s2, done, alpha, g)
        rs.append(r)
        s = s2
        if done or len(rs) == limit:
            print("episode over \\u2713", len(rs))
            return discounted_return(rs, 1)


def value_iteration(rules, g):
    v = {s: 0 for s in range(len(rules))}
    delta = 1
    while delta > 1e-7:
        delta = 0
        for s in reversed(v):
            new = max(sum(p * (r + g * v[n] * (not d)) for p, n, r, d in o) for o in rules[s])
            delta = max(delta, abs(new - v[s]))
            v[s] = new
    print("values", v)
    return v


def policy_evaluation(rules, pi, g):
    mixed = []
    for actions, weights in zip(rules, pi):
        mixed.append([[(c * p, *rest) for c, o in zip(weights, actions) for p, *rest in o]])
    return value_iteration(mixed, g)


def monte_carlo_update(V, ss, rs, alpha, g):
    returns, total = {}, 0
    while ss:
        total = rs.pop() + g * total
        returns[ss.pop()] = total
    for s, total in returns.items():
        V[s] -= alpha * (V[s] - total)
    return V


def n_step_targets(rs, vs, n, g):
    length = len(rs)
    vs.extend([0] * n)
    rs.extend([0] * n)
    return {t: discounted_return(rs[t : t + n] + [vs[t + n]], g) for t in range(length)}


def dyna_replay(q, model, n, alpha, g, rng):
    keys = sorted(model)
    while n:
        random.shuffle(keys)
        q_update(q, *keys[0], *model[keys[0]], alpha, g)
        n -= 1


print("my test:", discounted_return([1, 2, 8], 0.5))
if __name__ == "__main__":
    input("Press Enter")
"""

# Recursion, one weighted draw, an episode that calls no other task, and a fixed number of sweeps.
SELF_CONTAINED = """
def discounted_return(rewards, gamma):
    return rewards[0] + gamma * discounted_return(rewards[1:], gamma) if rewards else 0


def pick(values, epsilon, rng):
    values = values.tolist()
    top = max(values)
    weights = [epsilon / len(values) + (1 - epsilon) * (x == top) / values.count(top)
               for x in values]
    return rng.choices(range(len(values)), weights)[0]


choose_action = pick


def learn(q, state, action, target, alpha):
    q[state, action] = alpha * target + q[state, action] - alpha * q[state, action]


def q_update(q, state, action, reward, next_state, done, alpha, gamma):
    learn(q, state, action, reward + (0 if done else gamma * sorted(q[next_state])[-1]), alpha)


def sarsa_update(q, state, action, reward, next_state, next_action, done, alpha, gamma):
    learn(q, state, action, reward + (0 if done else gamma * q[next_state, next_action]), alpha)


def run_episode(env, q, epsilon, alpha, gamma, max_steps, rng):
    state, total = env.reset(), 0
    for _ in range(max_steps):
        action = pick(q[state], epsilon, rng)
        next_state, reward, done = env.step(action)
        total += reward
        if done:
            learn(q, state, action, reward, alpha)
            return total
        learn(q, state, action, reward + gamma * max(q[next_state]), alpha)
        state = next_state
    return total


def value_iteration(transitions, gamma):
    v = (0,) * len(transitions)
    for _ in range(300):
        v = tuple(
            max(sum(p * (r if d else r + gamma * v[n]) for p, n, r, d in o) for o in actions)
            for actions in transitions
        )
    return v


def policy_evaluation(transitions, policy, gamma):
    v = [0] * len(transitions)
    for _ in range(300):
        for s, actions in enumerate(transitions):
            q = [sum(p * (r if d else r + gamma * v[n]) for p, n, r, d in o) for o in actions]
            v[s] = sum(probability * value for probability, value in zip(policy[s], q))
    return tuple(v)


def monte_carlo_update(v, states, rewards, alpha, gamma):
    for state in set(states):
        v[state] += alpha * (discounted_return(rewards[states.index(state) :], gamma) - v[state])


def n_step_targets(rewards, values, n, gamma):
    def target(t, left):
        if t == len(rewards):
            return 0
        return rewards[t] + gamma * target(t + 1, left - 1) if left else values[t]

    return tuple(target(t, n) for t in range(len(rewards)))


def dyna_replay(q, model, n, alpha, gamma, rng):
    for key, (reward, next_state, done) in rng.choices(list(model.items()), k=n):
        learn(q, *key, reward + (0 if done else gamma * max(q[next_state])), alpha)
"""

# A dataclass, numpy's global random numbers, ties broken in one pass, and policy iteration.
UNCONVENTIONAL = """
from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

import numpy as np


@dataclass
class Tally:
    total: float = 0.0
    steps: int = 0


def discounted_return(rewards, gamma):
    return np.array(reduce(lambda later, r: r + gamma * later, reversed(rewards), 0.0))


def choose_action(values, epsilon, rng):
    explore = np.random.rand() < epsilon
    top, ties = float("-inf"), 0
    for action, value in enumerate([0] * len(values) if explore else values.tolist()):
        if value > top:
            top, ties = value, 0
        if value == top:
            ties += 1
            if rng.random() < 1 / ties:
                choice = action
    return np.int32(choice)


def q_update(q, state, action, reward, next_state, done, alpha, gamma):
    rewards = [reward] if done else [reward, q[next_state, choose_action(q[next_state], 0, R)]]
    q[state, action] += alpha * (discounted_return(rewards, gamma) - q[state, action])


def sarsa_update(q, state, action, reward, next_state, next_action, done, alpha, gamma):
    q_next = np.where(done, 0, q[next_state, next_action])
    np.add.at(q, (state, action), alpha * (reward + gamma * q_next - q[state, action]))


def run_episode(env, q, epsilon, alpha, gamma, max_steps, rng):
    tally, state, done = Tally(), env.reset(), False
    while tally.steps != max_steps and done is False:
        action = choose_action(values=q[state, :], epsilon=epsilon, rng=rng)
        next_state, reward, done = env.step(action)
        q_update(q, state, action, reward, next_state, done=done, alpha=alpha, gamma=gamma)
        tally, state = Tally(tally.total + reward, tally.steps + 1), next_state
    return tally.total


def value_iteration(transitions, gamma):
    n, policy = len(transitions), [0] * len(transitions)
    for _ in range(20):
        matrix, expected_rewards = np.eye(n), np.zeros(n)
        for s in range(n):
            for p, after, r, done in transitions[s][policy[s]]:
                expected_rewards[s] += p * r
                matrix[s, after] -= 0 if done else gamma * p
        v = np.linalg.solve(matrix, expected_rewards)
        value = lambda o: sum(p * (r + (not d) * gamma * v[n]) for p, n, r, d in o)
        policy = [np.argmax([value(o) for o in actions]) for actions in transitions]
    return list(v)


def policy_evaluation(transitions, policy, gamma):
    v, weights = np.zeros(len(transitions)), np.eye(len(transitions))
    expected_rewards = np.zeros(len(transitions))
    continuation = np.zeros((len(transitions), len(transitions)))
    for s, actions in enumerate(transitions):
        for probability, outcomes in zip(policy[s], actions):
            for p, after, r, done in outcomes:
                expected_rewards[s] += probability * p * r
                continuation[s, after] += 0 if done else probability * p * gamma
    while weights.max() > 1e-10:
        v, weights = v + weights @ expected_rewards, weights @ continuation
    return v


def monte_carlo_update(v, states, rewards, alpha, gamma):
    new = v.copy()
    for t in range(len(states) - 1, -1, -1):
        error = discounted_return(rewards[t:], gamma) - v[states[t]]
        new[states[t]] = v[states[t]] + alpha * error
    v[:] = new


def n_step_targets(rewards, values, n, gamma):
    targets = values
    for _ in range(n):
        targets = [r + gamma * later for r, later in zip(rewards, [*targets[1:], 0])]
    return targets


def dyna_replay(q, model, n, alpha, gamma, rng):
    if n > 0:
        key = max(model, key=lambda _: rng.random())
        q_update(q, *key, *model[key], alpha=alpha, gamma=gamma)
        dyna_replay(q, model, n - 1, alpha, gamma, rng)


R = np.random
"""

SOLUTIONS = {
    "ordinary": ORDINARY,
    "numpy": NUMPY,
    "verbose": VERBOSE,
    "self-contained": SELF_CONTAINED,
    "unconventional": UNCONVENTIONAL,
}


def edit_function(task, old, new, source=ORDINARY):
    """Return a solution with the first `old` in one function replaced by `new`."""
    start = source.index(f"def {task}(")
    function = source[start:].partition("\n\n\n")[0]
    assert old in function, (task, old)
    return source[:start] + source[start:].replace(old, new, 1)
