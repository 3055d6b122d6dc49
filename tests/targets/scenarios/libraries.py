"""Leaking and healthy uses of installed libraries. Each function does a whole round of work."""

import contextlib
import functools
import io
import sys

from workload import answer, serial

NAME = sys.argv[1]

if NAME == "labels":
    import prometheus_client

    latency = prometheus_client.Histogram("latency", "", ["path"])
    requests = prometheus_client.Counter("requests", "")
elif NAME in ("figures", "images"):
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    screen = plt.subplots()[1] if NAME == "images" else None
elif NAME in ("cachetools", "weighted", "lists"):
    import cachetools

    tokens = cachetools.TTLCache(maxsize=1000, ttl=600)
    blobs = cachetools.LRUCache(maxsize=10_000_000, getsizeof=len)
elif NAME in ("arrays", "views", "reshaped", "records", "packed_records"):
    import types

    import numpy as np

    monitors = [types.SimpleNamespace(residuals=np.zeros(0)) for _ in range(2)]
    latest = {station: np.zeros(8) for station in range(1000, 2000)}
    batches = []
elif NAME == "message":
    from google.protobuf.wrappers_pb2 import BytesValue

    inbox, wire = BytesValue(), BytesValue(value=bytes(20_000)).SerializeToString()
elif NAME == "cells":
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    shell = InteractiveShell.instance(ipython_dir=sys.argv[2], config=Config(HistoryManager={"enabled": False}))
    shell.run_cell("class Table:\n def __init__(self): self.rows = bytes(100_000)")
elif NAME in ("running_loss", "kept_losses", "kept_tensors"):
    import torch

    torch.set_num_threads(1)
    model, losses, total = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Tanh()), [], 0
elif NAME in ("own_signal", "shared_signal"):
    from PySide6.QtCore import QObject, Signal

    class Job(QObject):
        finished = Signal()

    hub = Job()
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


def reshaped():
    for _ in range(30):
        batches.append(np.ones(1000).reshape(10, 100))


def records(number="i8"):
    for _ in range(10):
        batches.append(np.array([(row, bytes(2000)) for row in range(6)], [("row", number), ("text", "O")]))


def packed_records():
    records("u1")


def images():
    for _ in range(8):
        screen.imshow([range(100)] * 100)


def message():
    for _ in range(60):
        inbox.ParseFromString(wire)


def cells():
    with contextlib.redirect_stdout(io.StringIO()):
        for _ in range(30):
            shell.run_cell("Table()", store_history=True)


def running_loss():
    global total
    for _ in range(30):
        total = total + model(torch.ones(64, 64)).sum()


def kept_losses():
    losses.extend(model(torch.ones(64, 64)).sum() for _ in range(30))


def kept_tensors():
    losses.extend(model(torch.ones(64, 64)).detach() for _ in range(30))


def own_signal():
    for _ in range(60):
        job = Job()
        job.output = bytes(20_000)
        job.finished.connect(functools.partial(print, job))


def shared_signal():
    for _ in range(60):
        hub.finished.connect(functools.partial(print, bytes(20_000)))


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
