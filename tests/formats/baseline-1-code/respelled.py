"""The leaks of ../baseline-1-respelled, whose findings later releases spell or join in another way than 0.1.0."""

import itertools
import os
import sys

import numpy as np

sys.path.append(os.path.join(os.path.dirname(__file__), "site-packages"))

import courier
from courier import hooks

session, serial, by_route, batches = courier.Session(), itertools.count(), {0: []}, []
# No code has these two names, so paths withhold them.
vars(courier).update({"a cache": vars(courier).pop("label_for"), "a class": vars(courier).pop("Routes")})


def imported_holder():
    hooks.append(bytes(2000))


def nameless_cache():
    vars(courier)["a cache"](next(serial))


def nameless_class():
    vars(courier)["a class"].known.append(bytes(2000))


def three_deep():
    by_route[0].append((bytes(2000),))


def two_tables():
    session.send()


def records():
    batches.append(np.array([(0, bytes(2000))], "i8,O"))
