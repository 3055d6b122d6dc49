"""Has a collection reorder thousands of objects, and prints their addresses in the collector's order."""

import gc
import json
import random
import sys


class Link:
    pass


chance, links = random.Random(1), [Link() for _ in range(5000)]
for link in links:
    link.others = chance.sample(links, 3)
first = links[-1]
del link, links
gc.collect()
gc.disable()
print(json.dumps([id(each) for each in gc.get_objects() if type(each) is Link]), flush=True)
sys.stdin.read()
