"""Leaks instances of a class whose name is markup in every language that a report is written in."""

import sys

NAME = (
    "A</script><!--<img src=x onerror=alert(1)>\"'\\N\\&lt;]]>;\n::error::[bold]:cat:\x1b[2J\r\u202e`|$style%0A\u00e9Z"
)
Hostile = type(NAME, (), {"__module__": "m"})
kept = []


def work():
    kept.extend(Hostile() for _ in range(1000))


if __name__ == "__main__":
    work()
    print("ready", flush=True)
    for _ in sys.stdin:
        work()
        print("ready", flush=True)
