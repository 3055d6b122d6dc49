"""What the scenarios share. `SCRIPT NAME` runs the function of that name, and a comment marks the line to blame."""

import itertools
import os
import sys

sys.path.append(os.path.dirname(os.path.dirname(os.path.realpath(__file__))))

from answering import answer

CALLS_A_ROUND = 60
serial = itertools.count(1000)


def payload():
    return bytes(2000 + next(serial) % 2)  # payload


class Item:
    def __init__(self, data=None, previous=None):
        self.data = data
        self.previous = previous


def serve(scenarios):
    def work():
        for _ in range(CALLS_A_ROUND):
            scenarios[sys.argv[1]]()

    answer({"work": work})
