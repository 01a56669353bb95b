"""The scripts use sayso's internals, and most take too long to run here."""

import ast
import pkgutil
from pathlib import Path

SCRIPTS = sorted((Path(__file__).parents[1] / "scripts").rglob("*.py"))


def test_every_name_that_a_script_takes_from_sayso_exists():
    missing = []
    for script in SCRIPTS:
        nodes = list(ast.walk(ast.parse(script.read_text("utf-8"))))
        imports = (each for each in nodes if isinstance(each, ast.ImportFrom) and each.module.startswith("sayso"))
        for name in (f"{each.module}.{alias.name}" for each in imports for alias in each.names):
            try:
                pkgutil.resolve_name(name)
            except (ImportError, AttributeError):
                missing.append((script.name, name))
    assert SCRIPTS
    assert missing == []
