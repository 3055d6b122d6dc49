"""Prints the culprits of lost blocks. It needs a process in which no other thread allocates."""

import json
from unittest import mock

import first
import second

from leakhunt.gate.measure import lines
from leakhunt.gate.measure.counters import only_new_objects_collected
from leakhunt.gate.measure.growers import Growers
from leakhunt.gate.measure.runs import Runs

send = mock.Mock()


def small_beside_large():
    first.lose(2000)
    second.lose(200)


def on_one_line():
    first.lose(second.lose(2000) or 0)


def beside_a_mock():
    send(bytes(10_000))
    first.lose(1000)


def culprits(function, bytes_per_run, is_beside_growth=False):
    found = []

    def steps():
        found.extend((yield from lines.losses(Runs(Growers()).repeat, 3, bytes_per_run, (), is_beside_growth)))

    with only_new_objects_collected():
        for _ in steps():
            function()
    return [loss.culprit for loss, _ in lines.by_culprit(found)]


document = {
    "small beside large": culprits(small_beside_large, 2224),
    "on one line": culprits(on_one_line, 2016),
    "beside a mock": culprits(beside_a_mock, 1008, is_beside_growth=True),
}
print(json.dumps(document))
