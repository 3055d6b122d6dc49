"""Tasks that compute, wait, fail and retry."""

import collections
import os
import time

from celery import Celery, signals

REDIS = f"redis://127.0.0.1:{os.environ['PORT']}"
app = Celery("celery_app", broker=f"{REDIS}/0", backend=f"{REDIS}/1")
app.conf.result_expires = 60

if os.environ["PLANTED"]:
    import planted

    signals.task_prerun.connect(planted.perhaps_keep)


@app.task
def total(numbers):
    return sum(numbers)


@app.task
def count_words(text):
    return collections.Counter(text.split())


@app.task
def wait(seconds):
    time.sleep(seconds)


@app.task(bind=True)
def flaky(self, failures):
    if self.request.retries < failures:
        raise self.retry(exc=ConnectionError("try again"), countdown=0.2)


@app.task
def broken(number):
    raise ValueError(f"no record {number}")
