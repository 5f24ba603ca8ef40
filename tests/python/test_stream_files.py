"""Streams over several files, and over files that change."""

import collections
import itertools
import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import zarr
from glmfeed import InputError, RunWarning, stream
from program import ROOT, free_address
from sklearn.datasets import dump_svmlight_file

SHARD_ROWS = [30, 7, 1, 45, 20]
ROWS = sum(SHARD_ROWS)


def write_shards(folder, kind="npy"):
    folder.mkdir()
    for number, ids in enumerate(np.split(np.arange(1.0, ROWS + 1), np.cumsum(SHARD_ROWS)[:-1])):
        path = folder / f"{number}.{kind}"
        frame = pd.DataFrame({"id": ids, "other": ids})
        {
            "npy": lambda path, frame: np.save(path, frame.to_numpy()),
            "zarr": lambda path, frame: zarr.create_array(path, data=frame.values, chunks=(8, 2)),
            "csv": lambda path, frame: frame.to_csv(path, index=False),
            "parquet": lambda path, frame: frame.to_parquet(path, row_group_size=11),
            "svm": lambda path, frame: dump_svmlight_file(frame, frame.id, str(path)),
        }[kind](path, frame)
    return str(folder)


def ids(batches):
    def dense(x):
        return x.toarray() if scipy.sparse.issparse(x) else x

    return [[int(value) - 1 for value in dense(batch["x"])[:, 0]] for batch in batches]


def flat(batches):
    return list(itertools.chain(*batches))


@pytest.mark.parametrize("feed", [{}, {"producers": 2}])
@pytest.mark.parametrize("kind", ["npy", "zarr", "csv", "parquet", "svm"])
def test_batches_run_across_the_ends_of_files(tmp_path, kind, feed):
    batches = stream(write_shards(tmp_path / "shards", kind), batch_rows=16, **feed)
    assert ids(batches) == [list(range(ROWS))[at : at + 16] for at in range(0, ROWS, 16)]
    assert len(batches) == 7


@pytest.mark.parametrize("shuffle", [True, "batches"])
@pytest.mark.parametrize("batch_rows", [16, 50])
def test_a_shuffle_drops_each_row_about_as_often(tmp_path, shuffle, batch_rows):
    flags = {"batch_rows": batch_rows, "shuffle": shuffle, "drop_last": True}
    batches = stream(write_shards(tmp_path / "shards"), epochs=300, **flags)
    epochs = np.reshape(ids(batches), (300, -1))
    assert all(len(set(rows)) == ROWS - ROWS % batch_rows for rows in epochs)
    counts = collections.Counter(epochs.ravel())
    assert len(counts) == ROWS and min(counts.values()) > 250 and max(counts.values()) <= 300


@pytest.mark.parametrize("shuffle", [False, True, "batches"])
def test_ranks_share_out_and_resume_batches_of_several_files(tmp_path, shuffle):
    flags = {"batch_rows": 10, "shuffle": shuffle, "drop_last": True, "shuffle_window": 2}
    flags |= {"data": write_shards(tmp_path / "shards"), "world_size": 2, "epochs": 2}
    seen = [ids(stream(rank=rank, **flags)) for rank in range(2)]
    assert len(set(flat(seen[0][:5] + seen[1][:5]))) == 100
    first, second = stream(rank=0, **flags), stream(rank=1, **flags)
    for taken in range(1, 11):
        next(first)
        second.load_state_dict(first.state_dict())
        assert ids(second) == seen[1][taken:]


def test_a_state_of_format_1_ends_its_epoch_with_the_batches_that_it_counted(tmp_path):
    saved = json.loads((ROOT / "tests/formats/stream-shards-1.json").read_text())
    flags = {"data": write_shards(tmp_path / "shards"), "batch_rows": 8, "shuffle": True}
    batches, later = stream(**flags), stream(**flags)
    batches.load_state_dict(saved["state"])
    assert ids([next(batches)]) == saved["rest"][:1]
    later.load_state_dict(json.loads(json.dumps(batches.state_dict())))
    assert ids(later) == saved["rest"][1:]
    next_epoch = ids(later)
    assert len(next_epoch) == 13 and sorted(flat(next_epoch)) == list(range(ROWS))


@pytest.mark.parametrize("feed", [{}, {"producers": 1}])
def test_kept_batches_outlive_a_file_that_is_overwritten(tmp_path, feed):
    np.save(path := tmp_path / "x.npy", np.ones((100_000, 4)))
    batches = stream(path, batch_rows=30_000, **feed)
    kept = [batch["x"] for batch in batches]
    np.load(path, "r+")[:] = 7
    assert all((x == 1).all() for x in kept)
    np.save(path, np.zeros((2, 4)))
    assert all((x == 1).all() for x in kept)
    with pytest.raises(InputError, match="changed"):
        next(iter(batches))


@pytest.mark.parametrize("in_memory", [False, True])
def test_a_state_knows_every_byte_of_large_data(tmp_path, in_memory):
    def open_stream(value, name, **flags):
        x = np.zeros((1_000_000, 20), "f4")
        x[333_333, 3] = value
        np.save(tmp_path / name, x)
        return stream(x if in_memory else tmp_path / name, batch_rows=1000, **flags)

    batches = open_stream(1, "first.npy")
    next(batches)
    state = batches.state_dict()
    assert len(next(batches)["x"]) == 1000 and batches.state_dict()["batch"] == 2
    open_stream(1, "copy.npy").load_state_dict(state)
    other = open_stream(2, "first.npy")
    with pytest.raises(InputError, match="data differs"):
        other.load_state_dict(state)
    with pytest.warns(RunWarning, match="only by samples"):
        other.load_state_dict(open_stream(1, "copy.npy", hash_data=False).state_dict())


def test_a_copy_that_differs_between_epochs_ends_the_stream(glmfeed):
    for folder, value in (("a", 1), ("b", 2)):
        array = zarr.create_array(f"{folder}/x.zarr", data=np.ones((4000, 2)), chunks=(10, 2))
        array[3333] = value
    address = free_address()
    first = glmfeed.start("produce", "--connect", address, "--root", "a")
    with stream("x.zarr", batch_rows=10, prefetch=2, listen=address) as batches:
        assert sum(1 for _ in batches) == 400
        first.terminate()
        first.wait()
        glmfeed.start("produce", "--connect", address, "--root", "b")
        with pytest.raises(InputError, match="batch 333 is not what it was"):
            list(batches)
