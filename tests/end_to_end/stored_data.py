"""A data set of each kind. Each function writes one to the current folder, and returns the
arguments of its fit, in which `@` marks a name of a file, folder or glob."""

import gzip
from pathlib import Path

import h5py
import numcodecs
import numpy as np
import zarr
from oracle import make_problem, save, save_libsvm
from recording import Recording, save_intervals

X, Y = make_problem("gaussian", 6000, 8)
RECORDING = Recording.simulate(seconds=8)
SPIKES = ["--spikes", "--bin", "2ms", "--history", "20ms", "--basis", "bspline:4"]
AWKWARD = ["a b", "a+b", "100%25", "é=ü,~'"]


def named(args, prefix=""):
    return [f"{prefix}{arg[1:]}" if str(arg)[0] == "@" else arg for arg in args]


def table_text(rows=slice(None)):
    lines = [",".join(map(repr, row)) for row in np.c_[X, Y][rows].tolist()]
    return "\n".join(["a,b,c,d,e,f,g,h,y", *lines, ""]).encode()


def npy():
    save(X, Y)
    np.save("w.npy", np.linspace(1, 2, len(Y)))
    return ["@x.npy", "--labels", "@y.npy", "--weight", "@w.npy", "--batch-rows", 500]


def fortran_npy():
    save(np.asfortranarray(X), Y)
    return ["@x.npy", "--labels", "@y.npy", "--batch-rows", 700]


def zarr_2():
    x = X.copy()
    x[1000:2000] = 0  # This chunk is not stored.
    zarr.create_array("x.zarr", data=x, chunks=(1000, 8), zarr_format=2)
    np.save("y.npy", Y)
    return ["@x.zarr", "--labels", "@y.npy"]


def zarr_shards():
    group = zarr.create_group("store")
    group.create_array("x", data=X, chunks=(250, 4), shards=(3000, 8))
    group.create_array("y", data=Y, chunks=(2500,))
    return ["@store", "--features", "x", "--target", "y", "--batch-rows", 500]


def zarr_group():
    zarr_shards()
    return ["@store/", "--labels", "@store/y"]


def csv():
    Path("table.csv").write_bytes(table_text())
    return ["@table.csv", "--target", "y", "--batch-rows", 500]


def packed_csv():
    Path("1.csv.gz").write_bytes(gzip.compress(table_text(slice(3000)), 1))
    Path("2.csv.zst").write_bytes(numcodecs.Zstd().encode(table_text(slice(3000, None))))
    Path("3.csv").touch()
    return ["@1.csv.gz", "@2.csv.zst", "@3.csv", "--target", "y"]


def csv_folder():
    for i, name in enumerate([*AWKWARD, "deep/er/a", "deep/b", ".hidden", "_marker"]):
        path = Path(f"some parts/{name}.csv")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(table_text(slice(100 * i, 100 * i + 100)))
    Path("some parts/notes.txt").write_text("no table")
    return ["@some parts", "--target", "y"]


def csv_glob():
    csv_folder()
    return ["@some*/a?b.csv", "@some parts/*/[b-d].csv", "--target", "y"]


def libsvm():
    save_libsvm(X, Y)
    return ["@data.svm"]


def nwb():
    trains = [np.sort(RECORDING.times[RECORDING.units == unit]) for unit in (3, 11, 20)]
    with h5py.File("session.nwb", "w") as file:
        file["acquisition/raw"] = np.zeros(500_000)
        file["units/id"] = [3, 11, 20]
        file["units/spike_times"] = np.concatenate(trains)
        file["units/spike_times_index"] = np.cumsum([len(train) for train in trains])
        file["intervals/trials/start_time"] = [0.2, 4.1]
        file["intervals/trials/stop_time"] = [3.9, 7.8]
    return ["@session.nwb", "--intervals", "@session.nwb#trials", *SPIKES]


def phy():
    Path("sorted").mkdir()
    np.save("sorted/spike_times.npy", np.rint(RECORDING.times * 30000).astype("u8"))
    np.save("sorted/spike_clusters.npy", RECORDING.units)
    Path("sorted/params.py").write_text("sample_rate = 30000.\n")
    save_intervals([(0.2, 7.8)])
    times = np.arange(0, 8.1, 0.05)
    speed = np.c_[times, np.sin(times)]
    np.savetxt("speed.csv", speed, "%.4f", ",", header="time,speed", comments="")
    return ["@sorted", "--intervals", "@intervals.csv", "--covariates", "@speed.csv", *SPIKES]


UNLISTED = [npy, fortran_npy, zarr_2, zarr_shards, csv, packed_csv, libsvm, nwb, phy]
LISTED = [zarr_group, csv_folder, csv_glob]
