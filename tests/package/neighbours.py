"""Uses HDF5, ZeroMQ and Arrow in one process both through glmfeed and through other packages.

Usage: neighbours.py FOLDER ORDER, with FOLDER holding those packages, and ORDER "first" or "last"
for glmfeed's turn. It reads session.nwb and table.parquet.
"""

import sys


def through_glmfeed():
    import glmfeed

    coupled = glmfeed.GLM(bin="5ms", history="50ms", alpha=1e-3)
    assert coupled.fit("session.nwb", spikes=True).coef_.any()
    assert glmfeed.GLM().fit("table.parquet", target="y").coef_.any()


def through_others():
    import h5py
    import pyarrow.parquet
    import zmq

    with h5py.File("session.nwb") as file:
        assert len(file["units/id"]) == 3
    assert pyarrow.parquet.read_table("table.parquet").column_names == ["x", "y"]
    with (
        zmq.Context() as context,
        context.socket(zmq.PAIR) as left,
        context.socket(zmq.PAIR) as right,
    ):
        left.bind("inproc://pair")
        right.connect("inproc://pair")
        left.send(b"word")
        assert right.recv() == b"word"


folder, order = sys.argv[1:]
turns = [through_glmfeed, through_others] * 2
for turn in turns if order == "first" else reversed(turns):
    # Only now, or scikit-learn would import pyarrow before glmfeed loads its own Arrow.
    if turn is through_others:
        sys.path.append(folder)
    turn()
