"""`help()` alone is enough to use a public name. pytest runs the examples themselves."""

import inspect
import re

import pytest

import recco

PUBLIC = {
    f"{package.__name__}.{name}": getattr(package, name)
    for package in (recco, recco.cluster, recco.datasets)
    for name in package.__all__
    if callable(getattr(package, name))
}


def entries(docstring, title):
    """The names that head the entries of a numpydoc section."""
    section = re.search(rf"^{title}\n-+\n(.*?)(?:^\w[\w ]*\n-+$|\Z)", docstring, re.M | re.S)
    heads = re.findall(r"^[\w*][\w*, ]*", section[1], re.M) if section else []
    return set(re.findall(r"\w+", " ".join(heads)))


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_has_an_example_and_describes_its_parameters(name):
    public = PUBLIC[name]
    docstring = inspect.cleandoc(public.__doc__ or "")
    assert ">>>" in docstring
    is_error = inspect.isclass(public) and issubclass(public, Exception)
    # A class that users get from a reader or a method describes its fields as attributes.
    described = entries(docstring, "Parameters") | entries(docstring, "Attributes")
    parameters = set() if is_error else set(inspect.signature(public).parameters)
    assert parameters - described == set()


@pytest.mark.parametrize("name", [name for name in PUBLIC if inspect.isclass(PUBLIC[name])])
def test_public_methods_have_docstrings(name):
    methods = inspect.getmembers(PUBLIC[name], inspect.isroutine)
    ours = [
        n for n, m in methods if n[0] != "_" and getattr(m, "__module__", "").startswith("recco")
    ]
    assert [n for n in ours if not inspect.getdoc(getattr(PUBLIC[name], n))] == []
