import ast
import sys
from pathlib import Path

SOURCES = Path(__file__).parents[2] / "src"


def test_the_platform_stands_on_the_standard_library_alone():
    nodes = [node for path in SOURCES.rglob("*.py") for node in ast.walk(ast.parse(path.read_bytes()))]
    modules = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    modules |= {node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level}

    assert {module.partition(".")[0] for module in modules} - sys.stdlib_module_names == {"underpost"}
