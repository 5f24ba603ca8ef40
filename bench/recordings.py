"""Generates the recordings that the spike races use, and scores answers without the program."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from bench.common import FOLDER
from bench.workloads import Floats


def save(name: str, times: Floats, units: NDArray[np.int64]) -> Path:
    """Times lie between microsecond ticks, so no rounding moves one to another bin."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    order = np.argsort(times)
    ticks = np.floor(times[order] * 1e6) + 0.5
    ticks[0] = 0
    path = FOLDER / f"{name}.csv"
    np.savetxt(path, np.c_[ticks / 1e6, units[order]], "%.7f,%d", header="time,unit", comments="")
    return path


def steady(name: str, seconds: int, hertz: float, units: int = 195) -> Path:
    """Independent units of one rate."""
    random = np.random.default_rng(0)
    count = round(seconds * hertz * units)
    return save(name, random.uniform(0, seconds, count), random.integers(0, units, count))


def place_cells(seconds: int = 880, units: int = 31) -> Path:
    """Units of very uneven rates that fire in bursts, each on its own part of a track."""
    random = np.random.default_rng(0)
    trains = []
    for count in np.geomspace(25, 900, units) * np.r_[np.ones(units - 1), 3]:
        laps = random.integers(0, seconds // 20, round(count)) + random.random()
        onsets = 20 * laps + random.normal(0, random.uniform(0.3, 3), len(laps))
        onsets = np.where(
            random.random(len(laps)) < 0.2, random.uniform(0, seconds, len(laps)), onsets
        )
        spikes = np.repeat(onsets, random.geometric(0.55, len(onsets)))
        trains.append((spikes + random.exponential(0.02, len(spikes))) % seconds)
    ids = np.repeat(np.arange(units), [len(train) for train in trains])
    return save("place-cells", np.concatenate(trains), ids)


@dataclass
class Design:
    """The dense design of a recording over one interval from 0, with log raised cosines."""

    x: Floats
    y: Floats

    @staticmethod
    def of(
        path: Path, bin_s: float, lags: int, functions: int, end: float | None = None
    ) -> "Design":
        times, units = np.loadtxt(path, delimiter=",", skiprows=1).T
        bins = round((end or times[-1]) / bin_s)
        counts = np.zeros((max(bins, int(times[-1] / bin_s) + 1), int(units.max()) + 1))
        np.add.at(counts, ((times / bin_s).astype(int), units.astype(int)), 1)
        steps = np.log1p(np.linspace(0, 50, lags)) / np.log(51) * (functions + 1)
        basis = np.cos(np.clip(steps[:, None] - np.arange(functions), -2, 2) * np.pi / 4) ** 2
        windows = np.lib.stride_tricks.sliding_window_view(counts[: bins - 1], lags, axis=0)
        x = np.concatenate([part @ basis[::-1] for part in np.array_split(windows, 50)])
        return Design(x.reshape(len(x), -1), counts[lags:bins])

    def objective(self, coef: Floats, intercept: Floats, alpha: float) -> float:
        eta = self.x @ coef.T + intercept
        loss = np.exp(eta) - self.y * (eta + 1) + xlogy(self.y, self.y)
        return float(loss.sum() / len(eta) + alpha / 2 * np.square(coef).sum())

    def best_objective(self, coef: Floats, intercept: Floats, alpha: float) -> float:
        """The optimum, by two Newton steps for each unit, from a point near it."""
        z = np.insert(self.x, 0, 1, axis=1)
        ridge = np.r_[0, np.full(self.x.shape[1], alpha)] * len(z)
        coefficients = np.c_[intercept, coef]
        for own, y in [*zip(coefficients, self.y.T, strict=True)] * 2:
            mean = np.exp(z @ own)
            root = z * np.sqrt(mean)[:, None]
            own -= np.linalg.solve(root.T @ root + np.diag(ridge), z.T @ (mean - y) + ridge * own)
        return self.objective(coefficients[:, 1:], coefficients[:, 0], alpha)
