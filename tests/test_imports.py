import ast
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

from tests.engine.runs import launch_process

PACKAGE = Path(__file__).parents[1] / "raysearch"
# A module imports only from its own layer and earlier ones.
LAYERS = [
    "errors",
    "algorithms",
    "data",
    "evaluation",
    "tasks",
    "models",
    "config",
    "storage",
    "engine",
    "backends",
    "integrations",
    "report",
    "run_result",
    "runner",
    "api",
    "cli",
    "__init__",
    "__main__",
]
RAY_PACKAGES = ("raysearch.backends.ray", "raysearch.integrations")
HEAVY_MODULES = {"numpy", "pandas", "pyarrow", "scipy", "sklearn", "ray", "xgboost", "matplotlib"}


def iterate_imports(node):
    """Yield the dotted names imported at run time, inside functions too."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        assert not node.level, "relative import"
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from iterate_imports(child)


def read_imports(package):
    imports = {}
    for file in package.rglob("*.py"):
        module = ".".join(file.relative_to(package.parent).with_suffix("").parts)
        imports[module] = set(iterate_imports(ast.parse(file.read_text())))
    return imports


def find_import_cycle(package):
    imports = {name.removesuffix(".__init__"): v for name, v in read_imports(package).items()}
    graph = {
        module: {name if name in imports else name.rpartition(".")[0] for name in names}
        for module, names in imports.items()
    }
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return set(error.args[1])
    return set()


def test_imports_follow_layers_and_only_ray_packages_import_ray():
    violations = []
    for module, names in read_imports(PACKAGE).items():
        allowed = LAYERS[: LAYERS.index(module.split(".")[1]) + 1]
        for name in names:
            top, *rest = name.split(".")
            is_upward = top == "raysearch" and rest[0] not in allowed
            if is_upward or (top == "ray" and not module.startswith(RAY_PACKAGES)):
                violations.append(f"{module} imports {name}")
    assert not violations


def test_imports_have_no_cycle():
    assert not find_import_cycle(PACKAGE)


def test_find_import_cycle_detects_import_inside_function(tmp_path):
    (package := tmp_path / "package").mkdir()
    (package / "first.py").write_text("from package.second import resume")
    (package / "second.py").write_text("def resume():\n    from package import first")
    assert find_import_cycle(package) == {"package.first", "package.second"}


def list_loaded_modules(*arguments):
    process = launch_process(program=("-X", "importtime", *arguments))
    lines = process.communicate()[1].splitlines()
    assert process.returncode == 0, lines[-5:]
    return {line.rpartition("|")[2].strip() for line in lines}


@pytest.mark.parametrize(
    "arguments",
    [
        ["-c", "import raysearch"],
        ["-m", "raysearch", "--help"],
        ["-m", "raysearch", "fit", "--help"],
    ],
    ids=" ".join,
)
def test_startup_imports_no_heavy_module(arguments):
    modules = list_loaded_modules(*arguments)
    assert "raysearch.errors" in modules
    assert not modules & HEAVY_MODULES


def test_small_fit_and_predict_import_neither_ray_nor_other_models(tmp_path):
    run = str(tmp_path / "run")
    fit = f"fit('example:nuclear', 'cost', model='lssvm', evaluations=3, out={run!r})"
    code = f"import raysearch; raysearch.{fit}.predict('example:nuclear')"
    assert not list_loaded_modules("-c", code) & {"ray", "xgboost", "matplotlib", "sklearn"}


def test_cli_fit_does_not_import_an_installed_torch(tmp_path):
    (tmp_path / "torch.py").write_text("Tensor = object")
    arguments = ["fit", "example:nuclear", "--target=cost", "--model=lssvm", "--evaluations=3"]
    code = (
        f"import sys; sys.path.append({str(tmp_path)!r}); from raysearch.cli import main\n"
        f"try: main({[*arguments, '--outer-folds=0', f'--out={tmp_path}/run']})\n"
        "finally: assert 'torch' not in sys.modules; import torch"
    )
    assert "tensorboardX" in list_loaded_modules("-c", code)
