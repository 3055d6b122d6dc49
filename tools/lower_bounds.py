"""Prints each lower bound in pyproject.toml as an exact pin, for `pip install --constraint`."""

import re
import sys
from pathlib import Path

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

settings = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())
project = settings["project"]
extras = project["optional-dependencies"].values()
for group in (settings["build-system"]["requires"], project["dependencies"], *extras):
    for requirement in group:
        if bound := re.match(r"([\w.-]+)[^;]*>=\s*([\w.]+)", requirement):
            print(f"{bound[1]}=={bound[2]}")
