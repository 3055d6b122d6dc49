"""A Flask app with three leaks: a listener's closure, a stored exception, and numpy slices."""

import os

import numpy as np
from flask import Flask

app = Flask(__name__)
listeners, failures, latest = [], [], []
SIZES = {"listener": 100_000, "exception": 200_000, "slice": 300_000}


@app.route("/listener")
def subscribe():
    body = os.urandom(SIZES["listener"])

    def on_paid():
        return len(body)

    listeners.append(on_paid)  # listener
    return "ok"


def charge(receipt):
    raise ConnectionError("the bank does not answer")


def try_to_charge():
    try:
        charge(os.urandom(SIZES["exception"]))
    except ConnectionError as error:
        failures.append(error)  # exception


@app.route("/exception")
def pay():
    try_to_charge()
    return "ok"


@app.route("/slice")
def measure():
    readings = np.ones(SIZES["slice"] // 8)
    latest.append(readings[-4:])  # slice
    return "ok"


@app.route("/healthy")
def healthy():
    return "ok"
