import threading
import time

import pytest

from recco.compute.threads import parallel_map, together, use_threads

PATIENCE = 30


def test_a_job_borrows_the_thread_that_has_run_out_of_jobs():
    def n_threads_at_work():
        def name(_):
            time.sleep(0.005)
            return threading.get_ident()

        return len(set(parallel_map(name, range(4))))

    def borrow():
        deadline = time.monotonic() + PATIENCE
        while (found := n_threads_at_work()) == 1 and time.monotonic() < deadline:
            pass
        return found

    with use_threads(2):
        assert together(borrow, int) == [2, 0]
        assert together(int, borrow) == [0, 2]


@pytest.mark.parametrize("limit", [1, 2, 3])
def test_nested_jobs_never_outnumber_the_threads(limit):
    at_work, crowds = set(), []

    def leaf(_):
        at_work.add(threading.get_ident())
        time.sleep(0.001)
        crowds.append(len(at_work))
        at_work.remove(threading.get_ident())

    def branch(n_rounds):
        for _ in range(n_rounds):
            parallel_map(lambda n: parallel_map(leaf, range(n)), range(4))

    with use_threads(limit):
        parallel_map(branch, [5, 0, 1, 2])
    assert len(crowds) == 8 * 6
    assert max(crowds) <= limit


def test_a_limit_set_inside_a_job_holds():
    def names():
        with use_threads(1):
            return set(parallel_map(lambda _: time.sleep(0.002) or threading.get_ident(), range(9)))

    with use_threads(3):
        assert len(together(names, int)[0]) == 1
