"""A point that drifts with each action, in the shapes of CartPole and Pendulum."""

from types import SimpleNamespace

import numpy as np

MOVES = 25


class Drift:
    def __init__(self, size):
        self.observation_space = SimpleNamespace(shape=(size,))
        self.action_space = SimpleNamespace(n=2, shape=(1,), high=np.array([2.0], np.float32))
        self._rng = np.random.default_rng(0)

    def reset(self):
        self._state, self._moves = self._rng.normal(size=self.observation_space.shape), 0
        return self._state

    def step(self, action):
        self._state = 0.9 * np.roll(self._state, 1) + 0.2 * (float(np.sum(action)) - 0.5)
        self._moves += 1
        return self._state, -float(np.mean(self._state**2)), self._moves == MOVES, {}


def make(name):
    return Drift(4 if name.startswith("CartPole") else 3)
