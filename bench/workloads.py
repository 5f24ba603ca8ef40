"""Generates the timing workloads, and scores answers to them without the program's help."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, xlogy

from bench.common import FOLDER

Floats = NDArray[np.float64]
BLOCK_ROWS = 10_000


def coefficients_of(model: dict[str, Any]) -> Floats:
    """A model's coefficients as `objective` takes them: any intercept, then the features'."""
    return np.array([*(model["intercept"] if model["fit_intercept"] else []), *model["coef"][0]])


@dataclass(frozen=True)
class Dense:
    """Float32 columns that share a few factors and follow their neighbours, on uneven scales."""

    name: str
    family: str
    rows: int
    columns: int
    factors: int
    signal: float  # The standard deviation of the linear predictor.
    alpha: float = 1e-6
    seed: int = 0
    is_sorted: bool = False  # By the target.

    @property
    def x_path(self) -> Path:
        return FOLDER / f"{self.name}.x.npy"

    @property
    def y_path(self) -> Path:
        return FOLDER / f"{self.name}.y.npy"

    @property
    def paths(self) -> list[Path]:
        return [self.x_path, self.y_path]

    @property
    def flags(self) -> list[object]:
        return [
            self.x_path,
            "--labels",
            self.y_path,
            "--family",
            self.family,
            "--alpha",
            self.alpha,
        ]

    def recipe(self, random: np.random.Generator) -> tuple[Floats, Floats, Floats, Floats]:
        """How noise is mixed into standard columns, their true coefficients, shifts and units."""
        shared = random.normal(size=(self.factors, self.columns)) * np.sqrt(0.7 / self.factors)
        # Each column's own noise is an autoregression on the column before it.
        lags = np.subtract.outer(np.arange(self.columns), np.arange(self.columns)).T
        own = np.triu(0.7 ** np.abs(lags)) * np.sqrt(0.3 * (1 - 0.7**2))
        mixing = np.vstack([shared, own])
        mixing /= np.linalg.norm(mixing, axis=0)
        truth = random.normal(size=self.columns)
        truth *= self.signal / np.linalg.norm(mixing @ truth)
        shift = random.normal(0, 0.5, self.columns)
        unit = np.exp(random.uniform(-np.log(10), np.log(10), self.columns))
        return mixing, truth, shift, unit

    def ensure(self) -> None:
        if self.y_path.exists():
            return
        FOLDER.mkdir(parents=True, exist_ok=True)
        random = np.random.default_rng(self.columns + self.seed)
        mixing, truth, shift, unit = self.recipe(random)
        x = np.lib.format.open_memmap(self.x_path, "w+", np.float32, (self.rows, self.columns))
        targets = []
        for first in range(0, self.rows, BLOCK_ROWS):
            standard = (
                random.normal(size=(min(BLOCK_ROWS, self.rows - first), len(mixing))) @ mixing
            )
            x[first : first + BLOCK_ROWS] = (standard + shift) * unit
            mean = self.mean(standard @ truth - 0.5)
            targets.append(
                random.binomial(1, mean) if self.family == "binomial" else random.poisson(mean)
            )
        y = np.concatenate(targets).astype(np.float32)
        if self.is_sorted:
            order = np.argsort(y)
            x[:], y = x[order], y[order]
        x.flush()
        np.save(self.y_path, y)

    def mean(self, eta: Floats) -> Floats:
        return np.asarray(expit(eta) if self.family == "binomial" else np.exp(eta))

    def blocks(self) -> Iterator[tuple[Floats, Floats]]:
        """Float64 rows with a leading 1, and their targets."""
        x, y = np.load(self.x_path, mmap_mode="r"), np.load(self.y_path)
        for first in range(0, self.rows, BLOCK_ROWS):
            rows = slice(first, first + BLOCK_ROWS)
            yield np.insert(x[rows].astype(float), 0, 1, axis=1), y[rows].astype(float)

    def objective(self, coefficients: Floats) -> float:
        """The coefficients start with the intercept."""
        loss = 0.0
        for x, y in self.blocks():
            eta = x @ coefficients
            partition = (
                np.logaddexp(0, eta) if self.family == "binomial" else np.exp(eta) + xlogy(y, y) - y
            )
            loss += float(np.sum(partition - y * eta))
        return loss / self.rows + self.alpha / 2 * float(coefficients[1:] @ coefficients[1:])

    def best_objective(self, coefficients: Floats) -> float:
        """The optimum, by float64 Newton steps from a point near it."""
        ridge = np.r_[0, np.full(self.columns, self.alpha)]
        for _ in range(20):
            gradient, hessian = ridge * coefficients, np.diag(ridge)
            for x, y in self.blocks():
                mean = self.mean(x @ coefficients)
                weighted = (
                    x * np.sqrt(mean * (1 - mean) if self.family == "binomial" else mean)[:, None]
                )
                gradient = gradient + x.T @ (mean - y) / self.rows
                hessian = hessian + weighted.T @ weighted / self.rows
            step = np.linalg.solve(hessian, gradient)
            coefficients = coefficients - step
            if gradient @ step < 1e-13:
                return self.objective(coefficients)
        raise RuntimeError(f"{self.name}: Newton's method did not converge")


DENSE_LOGISTIC = Dense("dense-logistic", "binomial", 400_000, 500, factors=20, signal=2.5)
DENSE_POISSON = Dense("dense-poisson", "poisson", 2_000_000, 50, factors=5, signal=0.8)
