"""Imports run one way."""

import ast
from importlib.util import resolve_name

import pytest

MAY_IMPORT = {
    "schemas": set(),
    "tables": {"schemas"},
    "inference": {"schemas"},
    "models": {"schemas"},
    "evaluation": {"schemas", "models", "inference"},
    "export": {"schemas", "tables", "inference", "models", "evaluation"},
    "service": {"schemas", "inference"},
}


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_a_package_imports_only_those_beneath_it(root, package):
    files = list((root / package).glob("*.py"))
    imported = {
        resolve_name("." * node.level + node.module, f"acsrisk.{package}").split(".")[1]
        for file in files
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.ImportFrom) and node.level and node.module
    }
    assert files and imported <= MAY_IMPORT[package] | {package}
