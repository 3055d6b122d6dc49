"""Puts irregular load on a service: load.py SERVICE RATE SEED

Prints a line once the service answers, then the counts of answered and failed requests for each line of input.
"""

import http.client
import http.cookies
import json
import os
import random
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from urllib.parse import urlencode

CLIENTS, TIMEOUT, START_TIMEOUT = 16, 30, 120
TOPICS = ("bread", "cheese", "fruit", "tea")
# A lull, ordinary traffic and a burst, as the relative rate and the mean length in seconds.
PHASES = ((0.05, 4), (0.7, 4), (1, 4), (1.3, 4), (3, 2))


def fetch(path, status=200, body=None, headers=()):
    connection = http.client.HTTPConnection("127.0.0.1", int(os.environ["PORT"]), timeout=TIMEOUT)
    try:
        connection.request("POST" if body else "GET", path, body, dict(headers))
        response = connection.getresponse()
        response.read()
    finally:
        connection.close()
    if response.status != status:
        raise RuntimeError(f"{path} gave {response.status}, not {status}")
    cookies = http.cookies.SimpleCookie("; ".join(response.headers.get_all("Set-Cookie", ())))
    return {name: cookie.value for name, cookie in cookies.items()}


# Each of these waits for one answer, and returns a mix: weights, with functions that draw a request's arguments.
def wagtail(chance):
    token = fetch("/admin/login/")["csrftoken"]
    form = urlencode({"username": "admin", "password": "admin", "csrfmiddlewaretoken": token})
    headers = {"Cookie": f"csrftoken={token}", "Content-Type": "application/x-www-form-urlencoded"}
    session = fetch("/admin/login/", 302, form, headers)["sessionid"]
    admin = partial(fetch, headers={"Cookie": f"sessionid={session}"})
    return [
        (30, lambda: (fetch, "/")),
        (42, lambda: (fetch, f"/{chance.choice(TOPICS)}/part-{chance.randrange(5)}/")),
        (12, lambda: (fetch, f"/search/?query={chance.choice(TOPICS)}")),
        (4, lambda: (fetch, f"/search/?query=word{chance.getrandbits(32)}")),
        (8, lambda: (fetch, f"/missing-{chance.getrandbits(32)}/", 404)),
        (2, lambda: (admin, "/admin/")),
        (1, lambda: (admin, "/admin/pages/3/")),
        (0.5, lambda: (admin, f"/admin/pages/{chance.randint(4, 27)}/edit/")),
        (0.3, lambda: (admin, "/admin/images/")),
        (0.2, lambda: (admin, "/admin/reports/site-history/")),
    ]


def celery(chance):
    import celery_app as tasks

    def call(task, argument):
        result = task.delay(argument)
        result.get(TIMEOUT, propagate=False)
        if result.successful() == (task is tasks.broken):
            raise RuntimeError(f"{task.name} ended in {result.state}")

    call(tasks.total, [])
    return [
        (60, lambda: (call, tasks.total, list(range(chance.randrange(200))))),
        (28, lambda: (call, tasks.count_words, " ".join(chance.choices(TOPICS, k=chance.randrange(2000))))),
        (7, lambda: (call, tasks.wait, chance.uniform(0, 0.2))),
        (4, lambda: (call, tasks.flaky, chance.randint(1, 2))),
        (1, lambda: (call, tasks.broken, chance.getrandbits(32))),
    ]


def fastapi(chance):
    def order(quantity):
        lines = [{"item": chance.randrange(1000), "quantity": quantity} for _ in range(chance.randint(1, 30))]
        return json.dumps({"lines": lines}), {"Content-Type": "application/json"}

    fetch("/items/0")
    return [
        (55, lambda: (fetch, f"/items/{chance.randrange(1000)}")),
        (18, lambda: (fetch, f"/items?limit={chance.randrange(300)}")),
        (12, lambda: (fetch, "/orders", 200, *order(2))),
        (6, lambda: (fetch, "/quotes", 200, *order(1))),
        (5, lambda: (fetch, f"/items/{1000 + chance.getrandbits(32)}", 404)),
        (3, lambda: (fetch, "/orders", 422, *order(-1))),
        (0.8, lambda: (fetch, "/items/first", 422)),
        (0.2, lambda: (fetch, "/openapi.json")),
    ]


def arrivals(chance, rate):
    """Seconds from the start. Each round has every phase once, so that even one hunt averages about the rate."""
    scale = rate * sum(length for _, length in PHASES) / sum(factor * length for factor, length in PHASES)
    end = 0
    while True:
        for factor, length in chance.sample(PHASES, len(PHASES)):
            at, end = end, end + length * chance.uniform(0.3, 1.7)
            while (at := at + chance.expovariate(scale * factor)) < end:
                yield at


def drive(mix, chance, rate, tally):
    # A service that falls behind holds up the load, so that no queue here grows without end.
    free, began = threading.Semaphore(CLIENTS), time.monotonic()

    def send(function, *arguments):
        try:
            function(*arguments)
            tally.append(True)
        except Exception:
            traceback.print_exc()
            tally.append(False)
        free.release()

    weights, draws = zip(*mix, strict=True)
    with ThreadPoolExecutor(CLIENTS) as pool:
        for at in arrivals(chance, rate):
            time.sleep(max(0, began + at - time.monotonic()))
            free.acquire()
            pool.submit(send, *chance.choices(draws, weights)[0]())


def main(service, rate, seed):
    chance, tally, deadline = random.Random(seed), [], time.monotonic() + START_TIMEOUT
    while True:
        try:
            mix = {"wagtail": wagtail, "celery": celery, "fastapi": fastapi}[service](chance)
            break
        except Exception:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)
    threading.Thread(target=drive, args=[mix, chance, float(rate), tally], daemon=True).start()
    print("ready", flush=True)
    for _ in sys.stdin:
        print(tally.count(True), tally.count(False), flush=True)
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
