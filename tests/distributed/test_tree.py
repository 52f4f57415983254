import errno
import os
import stat
import tracemalloc
from contextlib import closing

import numpy as np
import pytest

from recco.compute.communicator import ALONE
from recco.compute.threads import together, use_threads
from recco.distributed import checkpoints
from recco.distributed.checkpoints import BLOCK_BYTES, Vault
from recco.distributed.messages import ShardLost
from recco.distributed.tree import run_on_threads
from recco.errors import ReccoError, ReccoWarning


@pytest.mark.parametrize("n_shards", [1, 2, 3, 4, 5, 7, 8, 13])
def test_values_are_combined_in_order_and_finished_once(n_shards):
    finished_by = []

    def program(value, shards):
        def finish(values):
            finished_by.append(shards.index)
            return "".join(values)

        return shards.gather(value, finish), shards.before(2), len(shards._children)

    letters = "abcdefghijklm"[:n_shards]
    words, before, n_children = zip(*run_on_threads(program, letters), strict=True)
    assert words == (letters,) * n_shards
    assert before == tuple(range(0, 2 * n_shards, 2))
    assert finished_by == [0]
    assert max(n_children) == np.ceil(np.log2(n_shards))


def test_shards_get_writable_arrays_of_their_own_and_the_first_keeps_its_result():
    frozen = np.arange(12.0).reshape(3, 4)
    result = (frozen, np.asfortranarray(frozen), frozen[:, 1], np.zeros((0, 2)))
    frozen.flags.writeable = False
    first, *others = run_on_threads(lambda _, shards: shards.once(lambda: result), range(4))
    assert first is result
    for place, sent in enumerate(result):
        copies = [other[place] for other in others]
        assert all(copy.flags.writeable and np.array_equal(copy, sent) for copy in copies)
        assert not any(np.shares_memory(copies[1], other) for other in (sent, *copies[::2]))


def test_a_pool_thread_may_reduce():
    def program(value, shards):
        with use_threads(2):
            return [together(lambda: None, lambda: shards.sum(value))[1] for _ in range(20)]

    assert run_on_threads(program, [1, 2]) == [[3] * 20] * 2


@pytest.mark.parametrize("culprit", range(3))
@pytest.mark.parametrize("error", [ReccoError, KeyboardInterrupt, ShardLost])
def test_an_error_in_one_shard_ends_all(culprit, error):
    def program(_, shards):
        if shards.index == culprit:
            raise error("the cause")
        shards.sum(1)

    with pytest.raises(error, match="the cause"):
        run_on_threads(program, range(3))


@pytest.mark.parametrize("culprit", range(4))
@pytest.mark.parametrize(
    "slip",
    [
        lambda shards: None,
        lambda shards: shards.max(1),
        lambda shards: shards.checkpoint(1),
        lambda shards: (shards.sum(1), shards.sum(1)),
    ],
)
def test_shards_out_of_step_are_told_so(culprit, slip):
    with pytest.raises(RuntimeError, match="out of step"):
        run_on_threads(lambda n, shards: slip(shards) if n == culprit else shards.sum(1), range(4))


def test_a_call_within_a_call_is_refused():
    with pytest.raises(RuntimeError, match="while in another call"):
        run_on_threads(lambda _, shards: shards.once(lambda: shards.sum(1)), range(2))


def walk(seed, shards, before_step=lambda shards, step: None):
    """A random walk that all the shards steer, with a checkpoint after every third step."""
    state = shards.restored() or {
        "step": 0,
        "shards": shards,
        "rng": np.random.default_rng(seed),
        "places": np.zeros(20_000),
    }
    while state["step"] < 10:
        before_step(shards, state["step"])
        state["places"] += state["rng"].random(20_000) - state["shards"].mean(state["places"])
        state["step"] += 1
        if state["step"] % 3 == 0:
            shards.checkpoint(state)
    return state["places"]


def walk_with_losses(losses):
    """The results, and the step at which each attempt began. A loss is (shard, step)."""
    starts, seen = [], set()

    def before_step(shards, step):
        if shards.index == 0 and shards not in seen:
            seen.add(shards)
            starts.append(step)
        shards.sum(0)
        if losses[len(starts) - 1 :][:1] == [(shards.index, step)]:
            raise ShardLost

    return run_on_threads(lambda *own: walk(*own, before_step), range(3), resume=True), starts


@pytest.mark.parametrize(
    ("losses", "expected"),
    [
        ([(1, 2)], [0, 0]),
        ([(0, 8)], [0, 6]),
        ([(2, 4), (1, 9)], [0, 3, 9]),
        ([(1, 7), (0, 6), (2, 6)], [0, 6, 6, 6]),  # each copy goes before the next checkpoint
    ],
)
def test_a_loss_costs_the_steps_since_the_last_checkpoint(losses, expected):
    results, starts = walk_with_losses(losses)
    assert starts == expected
    np.testing.assert_array_equal(results, run_on_threads(walk, range(3)))


def test_a_checkpoint_counts_only_when_every_shard_has_it(monkeypatch):
    save, stamps = checkpoints.save, []

    def fail_in_the_second(state, shards, stamp, keepers):
        if shards.index == 1:
            stamps.append(stamp)
            if len(stamps) == 2:
                raise ShardLost
        save(state, shards, stamp, keepers)

    monkeypatch.setattr(checkpoints, "save", fail_in_the_second)
    results, starts = walk_with_losses([])
    assert starts == [0, 3]
    np.testing.assert_array_equal(results, run_on_threads(walk, range(3)))


def test_a_full_disk_costs_only_the_checkpoints(monkeypatch):
    def put(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Vault, "put", put)
    with pytest.warns(ReccoWarning, match="No space left") as caught:
        results, _ = walk_with_losses([])
    assert len(caught) == 1
    np.testing.assert_array_equal(results, run_on_threads(walk, range(3)))


@pytest.fixture
def vault(tmp_path):
    with closing(Vault(str(tmp_path))) as vault:
        yield vault


def test_a_checkpoint_can_be_restored_while_the_disk_is_full(vault, tmp_path):
    resource = pytest.importorskip("resource")
    checkpoints.save("kept", ALONE, (0, 1), [vault])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with closing(Vault(str(tmp_path))) as spare:
        spare.put(1, b"another shard's", np.zeros(1, np.uint8))
        # Each file has room for only the first bytes of a second block.
        resource.setrlimit(resource.RLIMIT_FSIZE, (BLOCK_BYTES + 5, limits[1]))
        try:
            with pytest.raises(OSError):  # noqa: PT011
                checkpoints.save("cut short", ALONE, (0, 2), [vault])
            restored = checkpoints.load(ALONE, (0, 1), vault, [vault, spare])
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert (restored, vault.holdings(), spare.holdings()) == ("kept", [(0, (0, 1))], [])


@pytest.mark.parametrize("n_rows", [3, 30_000])
def test_restored_arrays_are_writable_and_still_share_their_memory(vault, n_rows):
    whole = np.arange(n_rows * 4 + 1, dtype=np.float32)[1:].reshape(n_rows, 4)
    frozen = np.frombuffer(bytes(range(16)), np.int16)
    odd = [frozen, whole[:0], np.array(["a", None]), np.array(2.0), np.broadcast_to(1, (2, 3))]
    state = [whole, whole, whole[::-1, 2], whole.T, np.asfortranarray(whole), *odd]
    checkpoints.save(state, ALONE, (0, 1), [vault])
    restored = checkpoints.load(ALONE, (0, 1), vault, [])
    for before, after in zip(state, restored, strict=True):
        np.testing.assert_array_equal(after, before, strict=True)
        assert after.flags.writeable
    assert restored[0] is restored[1]
    assert restored[0].ctypes.data % 64 == whole.ctypes.data % 64
    restored[0][0, 2] = -1
    assert restored[2][-1] == restored[3][2, 0] == -1


def test_only_changed_blocks_are_written_and_no_array_is_copied(vault, monkeypatch):
    state = np.arange(BLOCK_BYTES)  # eight blocks
    written, put = [], vault.put
    monkeypatch.setattr(vault, "put", lambda *args: (written.append(len(args[2])), put(*args)))
    tracemalloc.start()
    for number in range(6):
        state[-1] = number
        checkpoints.save(state, ALONE, (0, number), [vault])
        vault.keep_only(0, (0, number))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert written.count(BLOCK_BYTES) == 8 + 5
    assert peak < BLOCK_BYTES
    assert os.fstat(vault._file.fileno()).st_size <= 10 * BLOCK_BYTES
    np.testing.assert_array_equal(checkpoints.load(ALONE, (0, 5), vault, []), state)


@pytest.mark.skipif(os.name != "posix", reason="Windows removes the file when it is closed")
def test_nobody_else_can_read_a_checkpoint_or_find_it_later(vault, tmp_path):
    checkpoints.save(np.arange(100_000), ALONE, (0, 1), [vault])
    assert stat.S_IMODE(os.fstat(vault._file.fileno()).st_mode) == 0o600
    assert not list(tmp_path.iterdir())
