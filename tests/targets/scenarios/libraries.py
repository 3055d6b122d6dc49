"""Leaking and healthy uses of installed libraries. Each function does a whole round of work."""

import sys

from workload import answer, serial

NAME = sys.argv[1]

if NAME == "labels":
    import prometheus_client

    latency = prometheus_client.Histogram("latency", "", ["path"])
    requests = prometheus_client.Counter("requests", "")
elif NAME == "figures":
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
elif NAME in ("cachetools", "weighted", "lists"):
    import cachetools

    tokens = cachetools.TTLCache(maxsize=1000, ttl=600)
    blobs = cachetools.LRUCache(maxsize=10_000_000, getsizeof=len)
elif NAME in ("arrays", "views"):
    import types

    import numpy as np

    monitors = [types.SimpleNamespace(residuals=np.zeros(0)) for _ in range(2)]
    latest = {station: np.zeros(8) for station in range(1000, 2000)}
elif NAME == "cursors":
    import sqlite3

    databases = [sqlite3.connect(":memory:") for _ in range(3)]
elif NAME == "templates":
    import jinja2

    environment = jinja2.Environment(loader=jinja2.FunctionLoader(lambda name: name * 300))
elif NAME == "pages":
    from django.core.cache.backends.locmem import LocMemCache

    pages = LocMemCache("pages", {"OPTIONS": {"MAX_ENTRIES": 1000}})
elif NAME == "columns":
    import pandas as pd

    sales = pd.DataFrame({"sum": range(10)})


def labels():
    for _ in range(60):
        requests.inc(1)
        latency.labels(next(serial)).observe(1)  # labels


def figures():
    for _ in range(4):
        figure = plt.figure(figsize=(1, 1))  # figures
        figure.set_dpi(10)


def arrays():
    for _ in range(30):
        for monitor in monitors:
            monitor.residuals = np.concatenate([monitor.residuals, np.ones(100)])  # arrays


def views():
    for _ in range(30):
        latest[next(serial)] = np.ones(1000)[-8:]  # views


def healthy_cursors():
    for database in databases * 45:
        database.execute("select 1").fetchall()


def lists():
    for number in range(60):
        tokens.setdefault(number % 3, []).append(bytes(2000))


def healthy_weighted():
    for _ in range(60):
        blobs[next(serial)] = bytes(2000)


def healthy_cachetools():
    for _ in range(60):
        tokens[next(serial)] = bytes(2000)


def healthy_templates():
    for _ in range(30):
        environment.get_template(str(next(serial)))


def healthy_pages():
    for _ in range(60):
        pages.set(next(serial), bytes(2000))


def healthy_columns():
    for _ in range(90):
        sales["sum"]


answer({"work": globals().get(f"healthy_{NAME}") or globals()[NAME]})
