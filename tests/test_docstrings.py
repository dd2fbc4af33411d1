"""Every public name has a NumPy-style docstring whose examples run."""

import doctest
import inspect
import re

import pytest

import raysearch

PUBLIC_OBJECTS = {name: getattr(raysearch, name) for name in raysearch.__all__} | {
    f"Run.{name}": method
    for name, method in inspect.getmembers(raysearch.Run, inspect.isfunction)
    if not name.startswith("_")
}


def parse_sections(docstring):
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(docstring or ""), flags=re.M)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def get_parameter_names(public_object):
    """Return the named parameters. An exception class has only the positional `*args`."""
    if inspect.isclass(public_object) and issubclass(public_object, Exception):
        return set()
    if hasattr(public_object, "setup"):
        # Tune constructs a Trainable and supplies `config`. The user's arguments go to `setup`.
        return get_parameter_names(public_object.setup) - {"config"}
    return {
        name
        for name, parameter in inspect.signature(public_object).parameters.items()
        if name != "self"
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }


@pytest.mark.parametrize("name", PUBLIC_OBJECTS)
def test_docstring_documents_all_parameters(name):
    public_object = PUBLIC_OBJECTS[name]
    sections = parse_sections(public_object.__doc__)
    if name in raysearch.__all__:
        assert "Parameters" in sections
    headers = re.findall(r"^[^\s:][^:\n]*", sections.get("Parameters", ""), re.M)
    assert get_parameter_names(public_object) <= set(re.findall(r"\w+", " ".join(headers)))


@pytest.mark.parametrize("name", PUBLIC_OBJECTS)
def test_docstring_examples_run(name, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    source = parse_sections(PUBLIC_OBJECTS[name].__doc__).get("Examples", "")
    # As in NumPy, an example may use the documented object without importing it.
    namespace = {"__name__": "example", name: PUBLIC_OBJECTS[name]}
    test = doctest.DocTestParser().get_doctest(source, namespace, name, None, 0)
    if any(".Tuner(" in e.source and not e.options.get(doctest.SKIP) for e in test.examples):
        request.getfixturevalue("shared_ray")
        monkeypatch.setattr("ray.train.constants.DEFAULT_STORAGE_PATH", str(tmp_path))
    result = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS).run(test)
    assert result.attempted > 0
    assert result.failed == 0
