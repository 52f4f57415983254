import sys
from threading import Thread
from types import SimpleNamespace

import pytest

from recco import progress


@pytest.fixture
def drawn(monkeypatch):
    """What a stand-in for a notebook has been sent, while each look at the clock takes 1 s."""
    sent = []
    handle = SimpleNamespace(
        display=lambda data, raw: sent.append(("new", *data.values())),
        update=lambda data, raw: sent.append(("update", *data.values())),
    )
    shell = SimpleNamespace(kernel=object())
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    display = SimpleNamespace(DisplayHandle=lambda: handle)
    monkeypatch.setitem(sys.modules, "IPython.display", display)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=iter(range(99)).__next__))
    return sent


def work(n_steps):
    with progress.task("Fitting <b>", n_steps) as advance:
        for _ in range(n_steps):
            advance()


def test_a_notebook_gets_a_bar_for_long_work_only(drawn):
    work(1)
    assert drawn == []
    work(3)
    assert drawn == [
        ("new", 'Fitting &lt;b&gt; <progress value="2" max="3"></progress> 2 s'),
        ("update", 'Fitting &lt;b&gt; <progress value="3" max="3"></progress> 3 s'),
        ("update", ""),
    ]


def test_other_threads_listeners_and_terminals_get_no_bar(drawn):
    thread = Thread(target=work, args=[5])
    thread.start()
    thread.join()
    with progress.listening(progress.silent):
        work(5)
    del sys.modules["IPython"].get_ipython().kernel
    work(5)
    assert drawn == []
