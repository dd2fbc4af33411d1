import re
from pathlib import Path

import pytest

import raysearch
from raysearch.algorithms import ALGORITHMS
from raysearch.cli.commands import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def read_examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if read_examples(page)], ids=lambda p: p.name
)
def test_docs_python_examples_run(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    algorithms, namespace = dict(ALGORITHMS), {"__name__": "example"}
    try:
        for example in read_examples(page):
            if re.search(r"^(from|import) ray\b", example, re.MULTILINE):
                request.getfixturevalue("shared_ray")
                monkeypatch.setattr("ray.train.constants.DEFAULT_STORAGE_PATH", str(tmp_path))
            exec(compile(example, page.name, "exec"), namespace)
    finally:
        for name in ALGORITHMS.keys() - algorithms.keys():
            del ALGORITHMS[name]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_docs_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in {
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            }


def test_api_reference_lists_every_public_name_and_command():
    words = set(re.findall(r"`(\w+)", (ROOT / "docs/api.md").read_text()))
    attributes = {name for name in dir(raysearch.Run) if not name.startswith("_")}
    commands = {command.callback.__name__ for command in app.registered_commands}
    assert {*raysearch.__all__, *attributes, *commands} - words == set()
