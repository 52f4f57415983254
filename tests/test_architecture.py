"""No import cycles and no private access: each check holds, and fails where it should.

`lint-imports` and ruff run on the source in `.ci/run`. What they cannot see is checked here.
"""

import ast
import shutil
import subprocess
import sys
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def modules(root):
    """Each module's name, and every import statement in it, however deeply nested."""
    for path in (root / "recco").rglob("*.py"):
        name = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
        nodes = ast.walk(ast.parse(path.read_bytes()))
        yield name, [node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]


def check_no_cycle(root):
    """import-linter compares siblings, so it misses a cycle through a package's `__init__`."""
    imports = dict(modules(root))

    def target(node, alias):
        if isinstance(node, ast.Import):
            return alias.name
        assert node.level == 0, "imports are absolute"
        submodule = f"{node.module}.{alias.name}"
        return submodule if submodule in imports else node.module

    graph = {
        name: {target(node, alias) for node in nodes for alias in node.names}
        for name, nodes in imports.items()
    }
    TopologicalSorter(graph).prepare()


def private_imports(root):
    """ruff allows these between the modules of one package."""
    return [
        f"{name} imports {alias.name}"
        for name, nodes in modules(root)
        for node in nodes
        for alias in node.names
        if alias.name.startswith("_") and not alias.name.endswith("__")
    ]


@pytest.fixture
def copy(tmp_path):
    shutil.copytree(ROOT / "recco", tmp_path / "recco", ignore=shutil.ignore_patterns("__py*"))
    for name in ("setup.cfg", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    return tmp_path


def plant(root, file, code):
    with (root / "recco" / file).open("a") as source:
        source.write(f"\n\n{code}\n")


def complaint(root, *command):
    ran = subprocess.run([sys.executable, *command], cwd=root, capture_output=True, text=True)
    assert ran.returncode == 1, ran.stderr
    return " ".join(ran.stdout.split())


def test_no_module_is_in_a_cycle(copy):
    check_no_cycle(ROOT)
    plant(copy, "cluster/base.py", "def late():\n    from recco.cluster import make_method")
    with pytest.raises(CycleError):
        check_no_cycle(copy)


def test_no_private_name_is_imported(copy):
    assert private_imports(ROOT) == []
    plant(copy, "progress.py", "from recco.errors import _bounds")
    assert private_imports(copy) == ["recco.progress imports _bounds"]


def test_import_linter_sees_imports_in_functions_and_for_types(copy):
    plant(copy, "bregman/schemes.py", "if TYPE_CHECKING:\n    from recco.bregman.fit import Fit")
    plant(copy, "compute/arrays.py", "def late():\n    import recco.layered")
    lint = "from importlinter.cli import lint_imports_command as lint; lint()"
    said = complaint(copy, "-c", lint)
    assert "recco.compute.arrays -> recco.layered" in said
    assert "No cycles are allowed in recco.bregman" in said


def test_ruff_sees_a_private_member(copy):
    plant(copy, "errors.py", "def peek(model: Any) -> Any:\n    return model._score")
    assert "Private member accessed" in complaint(copy, "-m", "ruff", "check", "recco/errors.py")
