"""Batches for a loop of the caller's own."""

import gc
import itertools
import json
import threading

import numpy as np
import pytest
import scipy.sparse
import zarr
from glmfeed import InputError, stream
from program import ROOT, finish

ROWS = 1003
CUBE = np.arange(ROWS * 6, dtype=np.float32).reshape(ROWS, 2, 3)
FEEDS = [{}, {"producers": 2}, {"producers": 3, "transport": "tcp"}]


@pytest.fixture(autouse=True)
def cube(glmfeed):
    np.save("cube.npy", CUBE)


def ids(batches):
    return [(batch["x"][:, 0, 0] // 6).astype(int).tolist() for batch in batches]


def flat(batches):
    return list(itertools.chain(*ids(batches)))


@pytest.mark.parametrize("feed", FEEDS)
def test_kept_batches_stall_nothing_and_outlive_the_stream(feed):
    with stream("cube.npy", batch_rows=10, prefetch=2, **feed) as batches:
        kept = list(batches)
        assert len(batches) == len(kept) == 101 and batches.rows == ROWS
        assert flat(batches) == list(range(ROWS))
    gc.collect()
    assert (np.concatenate([batch["x"] for batch in kept]) == CUBE).all()
    assert kept[0]["x"].dtype == np.float32 and not kept[0]["x"].flags.owndata
    assert np.shares_memory(np.from_dlpack(kept[0]["x"]), kept[0]["x"])
    with pytest.raises(InputError, match="closed"):
        next(batches)


@pytest.mark.parametrize("feed", FEEDS)
@pytest.mark.parametrize("kind", ["npy", "zarr", "memory"])
def test_writing_to_a_large_batch_changes_nothing_else(kind, feed):
    values = np.arange(3_000_000.0).reshape(-1, 100)
    np.save("big.npy", values)
    zarr.create_array("big.zarr", data=values, chunks=(9000, 100))
    batches = stream(
        values.copy() if kind == "memory" else f"big.{kind}",
        values[:, 0].copy() if kind == "memory" else None,
        **feed,
    )
    for _ in range(2):
        parts = []
        for batch in batches:
            parts.append(batch["x"].copy())
            batch["x"][:] = -1
        assert (np.concatenate(parts) == values).all() and len(parts) > 2
    assert (np.load("big.npy") == values).all()


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int16, np.uint64, np.float16])
def test_arrays_keep_their_type(dtype):
    x = (CUBE % 2).astype(dtype)
    (batch,) = stream(x, CUBE[:, 0, 0])
    assert batch["x"].dtype == dtype and (batch["x"] == x).all() and batch["y"].shape == (ROWS,)


@pytest.mark.parametrize("shuffle", [False, True])
def test_sparse_rows_come_as_csr_matrices(shuffle):
    x = scipy.sparse.random_array((40_000, 500), density=0.02, format="csr", rng=0)
    batches = list(stream(x, np.arange(40_000), batch_rows=15_000, shuffle=shuffle))
    order = np.concatenate([batch["y"] for batch in batches])
    assert (scipy.sparse.vstack([batch["x"] for batch in batches]) != x[order]).nnz == 0


@pytest.mark.parametrize("shuffle", [True, "batches"])
@pytest.mark.parametrize("window", [None, 4])
def test_a_shuffle_differs_by_epoch_and_seed_but_not_by_feed(shuffle, window):
    def epochs(**flags):
        batches = stream("cube.npy", batch_rows=16, shuffle=shuffle, shuffle_window=window, **flags)
        return [ids(batches), ids(batches)]

    first, second = epochs(seed=5)
    for epoch in (first, second):
        assert sorted(itertools.chain(*epoch)) == list(range(ROWS))
    assert first != second and first != epochs(seed=6)[0]
    assert all(epochs(seed=5, **feed) == [first, second] for feed in FEEDS[1:])
    spread = np.median([np.ptp(batch) for batch in first])
    assert spread > ROWS / 2 if shuffle is True else spread == 15
    whole = stream(
        "cube.npy", batch_rows=16, shuffle=shuffle, shuffle_window=window, seed=5, epochs=2
    )
    assert ids(whole) == first + second and not ids(whole)


@pytest.mark.parametrize("shuffle", [False, True, "batches"])
def test_a_stream_resumes_from_every_place(shuffle):
    flags = {"batch_rows": 100, "shuffle": shuffle, "shuffle_window": 3}
    batches = stream("cube.npy", epochs=2, **flags)
    states, seen = [batches.state_dict()], []
    for batch in batches:
        seen += ids([batch])
        states.append(json.loads(json.dumps(batches.state_dict())))
    whole, by_epoch = (
        stream("cube.npy", epochs=2, producers=2, **flags),
        stream("cube.npy", **flags),
    )
    for place, state in enumerate(states):
        whole.load_state_dict(state)
        assert ids(whole) == seen[place:]
    for place, state in enumerate(states[:-1]):
        by_epoch.load_state_dict(state)
        assert ids(by_epoch) == seen[place : 11 if place < 11 else 22]
    by_epoch.set_epoch(1)
    assert ids(by_epoch) == seen[11:]


def test_a_loop_after_the_last_batch_is_the_next_epoch():
    batches = stream("cube.npy", batch_rows=100)
    assert len(list(itertools.islice(batches, 11))) == 11 and batches.epoch == 1
    assert flat(batches) == list(range(ROWS))


@pytest.mark.parametrize("version", [1, 2])
def test_a_state_of_each_format_still_resumes(version):
    state = json.loads((ROOT / f"tests/formats/stream-{version}.json").read_text())
    flags = {"seed": 3, "rank": 1, "world_size": 2, "drop_last": state["state"]["drop_last"]}
    batches = stream("cube.npy", batch_rows=8, shuffle=True, **flags)
    batches.load_state_dict(state["state"])
    assert ids(itertools.islice(batches, 2)) == state["next"]
    with pytest.raises(InputError, match="world_size"):  # Such a state does not name its rank.
        stream("cube.npy", batch_rows=8, shuffle=True, **flags | {"world_size": 3}).load_state_dict(
            state["state"]
        )


@pytest.mark.parametrize("other", [{"seed": 1}, {"batch_rows": 99}, {"data": CUBE + 1}])
def test_the_state_of_another_stream_is_refused(other):
    flags = {"data": CUBE, "batch_rows": 100, "shuffle": True}
    with pytest.raises(InputError, match=next(iter(other)).split("_")[0]):
        stream(**flags | other).load_state_dict(stream(**flags).state_dict())


@pytest.mark.parametrize("shuffle", [False, True, "batches"])
def test_ranks_share_out_each_epoch(shuffle):
    def ranks(**flags):
        flags |= {"batch_rows": 30, "shuffle": shuffle, "shuffle_window": 2, "world_size": 4}
        return [ids(stream("cube.npy", rank=rank, **flags)) for rank in range(4)]

    assert sorted(row for rank in ranks() for batch in rank for row in batch) == list(range(ROWS))
    even = np.array(ranks(drop_last=True))
    assert even.shape == (4, 8, 30) and len(np.unique(even)) == even.size
    assert ids(stream("cube.npy", rank=1, world_size=2, shuffle=shuffle)) == []
    with pytest.raises(InputError, match="rank=2 must"):
        stream("cube.npy", rank=2, world_size=2)


def test_missing_rows_are_kept_unless_it_is_told_to_drop_them():
    x = CUBE.copy()
    x[100:250, 1, 1] = np.nan
    assert len(flat(stream(x, batch_rows=100))) == ROWS
    for shuffle in (False, True):
        kept = flat(stream(x, batch_rows=100, missing="drop", shuffle=shuffle))
        assert sorted(kept) == [*range(100), *range(250, ROWS)]
    batches = stream(x, batch_rows=100, missing="error")
    assert ids([next(batches)]) == [list(range(100))]
    for _ in range(2):
        with pytest.raises(InputError, match="row 100"):
            next(batches)


def test_producers_outlive_the_thread_that_opened_the_stream(recwarn):
    made = []
    thread = threading.Thread(
        target=lambda: made.append(stream("cube.npy", batch_rows=1, producers=2))
    )
    thread.start()
    thread.join()
    assert flat(made[0]) == list(range(ROWS)) and not recwarn


@pytest.fixture
def run_script(start_python):
    """Runs a script that has an open stream in `batches`, and must end with a code of 0."""
    start = (
        "import glmfeed, os, sys\nbatches = glmfeed.stream('cube.npy', batch_rows=9, producers=2)\n"
    )
    return lambda script: finish(start_python("-W", "error::UserWarning", "-c", start + script))


def test_a_fork_neither_uses_nor_ends_its_parents_stream(run_script):
    done = run_script(
        "if os.fork() == 0: next(batches)\nos.wait()\n"
        "print(len(list(batches)), 'sklearn' in sys.modules)"
    )
    assert done.stdout == "112 False\n" and done.returncode == 0
    assert "make one in each worker" in done.stderr


def test_python_exits_cleanly_while_daemon_threads_stream_and_serve(run_script):
    done = run_script(
        "import threading\n"
        "address, seen = f'ipc://@glmfeed-test-{os.getpid()}', threading.Event()\n"
        "def start(work, *arguments):\n"
        "  threading.Thread(target=work, args=arguments, daemon=True).start()\n"
        "start(glmfeed.serve, lambda number: {'x': [sum(range(9999))]}, 9, address)\n"
        "endless = glmfeed.stream('external:', listen=address, epochs=10**9)\n"
        "start(lambda: [seen.set() for _ in endless])\n"
        "seen.wait()"
    )
    assert done.returncode == 0, done.stderr
