"""Programs that load the collector in different ways. The argument names one."""

import sys


class Request:
    alive = most_alive = 0

    def __init__(self, number):
        self.body = bytes(10_000)
        self.headers = {"id": [number]}
        self.reply = self.respond
        Request.alive += 1
        Request.most_alive = max(Request.most_alive, Request.alive)

    def __del__(self):
        Request.alive -= 1

    def respond(self):
        return len(self.body)


class Node:
    def __init__(self, parent, depth):
        self.parent = parent
        self.children = [Node(self, depth - 1) for _ in range(3)] if depth else []


def service():
    """Loads a table, then serves requests that each leave a cycle, some after a stay in a cache."""
    table = [Node(None, 0) for _ in range(20_000)]
    recent = [None] * 300
    for number in range(25_000):
        request = Request(number)
        if number % 5 == 0:
            recent[number // 5 % len(recent)] = request
    print("most requests in memory:", Request.most_alive, "table:", len(table))


def documents():
    """Makes thousands of objects in single C calls, and keeps some."""
    import json

    text = json.dumps([{"id": number, "tags": [[number], {"seen": []}]} for number in range(700)])
    kept = []
    for number in range(70):
        rows = json.loads(text)
        kept.append([(row["id"], row["tags"]) for row in rows[: number * 10]])


def compiler():
    """The standard library at work: imports, then syntax trees that are built, copied and dropped."""
    import argparse
    import ast
    import copy
    import inspect

    source = inspect.getsource(argparse.HelpFormatter)
    trees = []
    for _ in range(8):
        trees.append(tree := copy.deepcopy(ast.parse(source)))
        for parent in ast.walk(tree):
            for child in ast.iter_child_nodes(parent):
                if child._fields:
                    child.parent = parent
        del trees[:-3]


def tasks():
    """Batches of coroutines, on a second thread."""
    import asyncio
    import threading

    async def work():
        tree = Node(None, 2)
        await asyncio.sleep(0)
        return len(tree.children)

    async def batches():
        for _ in range(25):
            await asyncio.gather(*(work() for _ in range(150)))

    thread = threading.Thread(target=asyncio.run, args=(batches(),))
    thread.start()
    thread.join()


def trees():
    """Keeps a few syntax trees with parent links, each of which is old by the time it is dropped."""
    import ast

    kept = []
    for _ in range(60):
        kept.append(tree := ast.parse("total = price(item, 2) + tax[region]\n" * 150))
        for parent in ast.walk(tree):
            for child in ast.iter_child_nodes(parent):
                if child._fields:
                    child.parent = parent
        del kept[:-8]


def endless():
    print("ready", flush=True)
    while True:
        Node(None, 2)


globals()[sys.argv[1]]()
