import numpy as np

from recco.compute import relay
from recco.compute.kernels import kernel
from recco.compute.threads import parallel_map, use_threads


@kernel
def count_up(board, needs, counts):
    """Each task adds 1 to the total of the stage before. Return how many this thread did."""
    n_done = 0
    while True:
        task = relay.claim(board, needs)
        if task == relay.NO_TASK:
            return n_done
        counts[task] += 1
        for earlier in range(max(needs[task] - 3, 0), needs[task]):
            counts[task] += counts[earlier] / 3
        n_done += 1
        relay.finish(board)


def test_each_task_runs_once_and_after_the_stage_before():
    stages = np.repeat(np.arange(200_000), 3)
    board, counts = relay.new_board(), np.zeros(len(stages))
    with use_threads(5):
        n_done = parallel_map(lambda _: count_up(board, 3 * stages, counts), range(5))
    assert sum(n_done) == len(stages)
    np.testing.assert_allclose(counts, stages + 1)


def test_a_thread_gives_up_on_a_stalled_task_and_its_holder_carries_on():
    board, needs, counts = relay.new_board(), np.array([0, 1, 1]), np.zeros(3)
    assert relay.claim(board, needs) == 0
    assert count_up(board, needs, counts) == 0
    relay.finish(board)
    assert count_up(board, needs, counts) == 2
