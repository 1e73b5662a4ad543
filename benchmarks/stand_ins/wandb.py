"""It sends nothing. The agents log once an episode, so this is also where their runs end."""

import itertools
import os
import sys

_episodes = itertools.count(1)


def init(**options):
    return None


def log(values):
    if next(_episodes) == int(os.environ["STAND_IN_SIZE"]):
        sys.exit()
