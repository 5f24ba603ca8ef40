"""Simulated recordings, and their designs worked out in NumPy."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import splev


@dataclass
class Recording:
    times: np.ndarray
    units: np.ndarray

    @staticmethod
    def simulate(ids=(3, 11, 20), seconds=30, seed=0):
        """Each unit also fires a few milliseconds after some spikes of the one before it."""
        random = np.random.default_rng(seed)
        trains = []
        for _ in ids:
            own = random.uniform(0, seconds, 12 * seconds)
            driven = random.choice(trains[-1], 4 * seconds, replace=False) if trains else own[:0]
            trains.append(np.r_[own, driven + random.uniform(0.003, 0.009, len(driven))])
        order = random.permutation(sum(map(len, trains)))
        times = np.rint(np.concatenate(trains) * 30000) / 30000
        return Recording(times[order], np.repeat(ids, [len(train) for train in trains])[order])

    def save(self, path="spikes.csv"):
        with open(path, "w") as file:
            print("time,unit", file=file)
            for time, unit in zip(self.times.tolist(), self.units, strict=True):
                print(f"{time!r},{unit}", file=file)
        return path

    def design(self, bin_s, basis, intervals=None, lead=0):
        """The features, the counts, and the centre of each row's bin."""
        width, times = round(bin_s * 1e9), np.rint(self.times * 1e9)
        lags = len(basis)
        first = max(lags, lead)
        parts = []
        for start, end in np.rint(
            np.multiply(intervals or [(min(self.times), max(self.times))], 1e9)
        ):
            edges = np.arange(start, end + 2 * width, width)
            edges = edges[edges - width / 2 <= end]
            if len(edges) - 1 <= first:
                continue
            inside = (times <= end) & (times < edges[-1])
            counts = [
                np.histogram(times[inside & (self.units == unit)], edges)[0]
                for unit in np.unique(self.units)
            ]
            x = [past(train, function) for train in counts for function in basis.T]
            parts.append(
                [
                    np.transpose(x)[first:],
                    np.transpose(counts)[first:],
                    (edges[first:-1] + width / 2) / 1e9,
                ]
            )
        return [np.concatenate(part) for part in zip(*parts, strict=True)]


def past(values, function):
    return np.convolve(values, np.r_[0, function])[: len(values)]


def make_basis(name, lags):
    kind, size = name.split(":")
    size, x = int(size), np.linspace(0, 1, lags)
    if kind == "bspline":
        knots = np.clip((np.arange(size + 4) - 3) / (size - 3), 0, 1)
        return np.transpose([splev(x, (knots, np.eye(size + 4)[k], 3)) for k in range(size)])
    steps = (
        x * (size - 1) if kind.endswith("linear") else np.log(1 + 50 * x) / np.log(51) * (size + 1)
    )
    angle = np.clip(np.subtract.outer(steps, np.arange(size)) * np.pi / 2, -np.pi, np.pi)
    return (1 + np.cos(angle)) / 2


def save_intervals(intervals, path="intervals.csv"):
    np.savetxt(path, intervals, "%.9f", ",", header="start,end", comments="")
    return ["--intervals", path]
