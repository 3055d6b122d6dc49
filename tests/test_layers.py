import ast
from pathlib import Path

import leakhunt

LAYERS = ["heap", "model", "capture", "diagnose", "report", "gate", "api", "cli"]


def test_each_layer_imports_only_those_above_it():
    package, upward = Path(leakhunt.__file__).parent, []
    assert sorted(path.parent.name for path in package.glob("*/__init__.py")) == sorted(LAYERS)
    for depth, layer in enumerate(LAYERS):
        for path in (package / layer).rglob("*.py"):
            modules = [
                node.module for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom)
            ]
            later = tuple(f"leakhunt.{name}" for name in LAYERS[depth + 1 :])
            upward += [(path.name, module) for module in modules if module and module.startswith(later)]
    assert upward == []
