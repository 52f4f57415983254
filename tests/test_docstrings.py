"""`help()` alone is enough to use a public name. pytest runs the examples themselves."""

import inspect
import re
from typing import Unpack, get_args, get_origin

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


def parameters_of(public):
    """Its parameters' names, with `**options: Unpack[Options]` spelt out."""
    names = set()
    for name, parameter in inspect.signature(public).parameters.items():
        is_unpacked = get_origin(parameter.annotation) is Unpack
        names |= set(get_args(parameter.annotation)[0].__annotations__) if is_unpacked else {name}
    return names


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_has_an_example_and_describes_its_parameters(name):
    public = PUBLIC[name]
    docstring = inspect.cleandoc(public.__doc__ or "")
    assert ">>>" in docstring
    assert "getfixture" not in docstring, "Only pytest could run this example."
    is_error = inspect.isclass(public) and issubclass(public, Exception)
    # A class that users get from a reader or a method describes its fields as attributes.
    described = entries(docstring, "Parameters") | entries(docstring, "Attributes")
    parameters = set() if is_error else parameters_of(public)
    assert parameters - described == set()


@pytest.mark.parametrize("name", [name for name in PUBLIC if inspect.isclass(PUBLIC[name])])
def test_public_methods_have_docstrings(name):
    methods = inspect.getmembers(PUBLIC[name], inspect.isroutine)
    ours = [
        n for n, m in methods if n[0] != "_" and getattr(m, "__module__", "").startswith("recco")
    ]
    assert [n for n in ours if not inspect.getdoc(getattr(PUBLIC[name], n))] == []


INTERNAL = {"check_dask", "distribution_at", "ordered_times", "with_cells", "with_state"}
"""Methods for recco's other packages, which users have no need of."""


@pytest.mark.parametrize("owner", [recco.LayeredPredictor, recco.Ratings])
def test_the_main_methods_have_an_example_and_describe_their_parameters(owner):
    for name, method in inspect.getmembers(owner, inspect.isroutine):
        is_ours = (getattr(method, "__module__", None) or "").startswith("recco")
        if name[0] == "_" or name in INTERNAL or not is_ours:
            continue
        if parameters := set(inspect.signature(method).parameters) - {"self"}:
            docstring = inspect.getdoc(method)
            assert ">>>" in docstring, name
            assert parameters <= entries(docstring, "Parameters"), name
