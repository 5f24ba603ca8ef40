"""Workloads with many levels, and bounds on their optima that NumPy and SciPy find."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.special import expit

from bench.common import FOLDER
from bench.workloads import Floats


@dataclass(frozen=True)
class CodedTable(ABC):
    name: str
    rows: int
    seed: int = 0
    order: str | None = None  # A column to sort the rows by.

    @property
    def path(self) -> Path:
        return FOLDER / f"{self.name}.csv"

    @cached_property
    def columns(self) -> dict[str, Any]:
        """The table's columns, with each category as codes from 0."""
        return self.draw(np.random.default_rng(self.seed))

    @property
    @abstractmethod
    def flags(self) -> list[object]: ...

    @abstractmethod
    def draw(self, random: np.random.Generator) -> dict[str, Any]: ...

    @abstractmethod
    def objective_and_floor(self, model: dict[str, Any]) -> tuple[float, float]:
        """The model's objective, and a value that no coefficients go below."""

    def ensure(self) -> None:
        if self.path.exists():
            return
        FOLDER.mkdir(parents=True, exist_ok=True)
        frame = polars.LazyFrame(self.columns)
        frame = frame.sort(self.order) if self.order else frame
        words = "v" + polars.col(r"^c\d+$").cast(polars.String)
        frame.with_columns(words.name.keep()).sink_csv(partial := self.path.with_suffix(".part"))
        partial.rename(self.path)

    def effects(self, names: list[str], coefficients: list[float]) -> dict[str, Floats]:
        """For each column, its coefficient or that of each code."""
        found = {
            name: np.zeros(column.max() + 1 if column.dtype.kind == "i" else 1)
            for name, column in self.columns.items()
        }
        for name, coefficient in zip(names, coefficients, strict=True):
            column, _, level = name.partition("=")
            found[column][int(level.lstrip("v") or 0)] = coefficient
        return found


@dataclass(frozen=True)
class Clicks(CodedTable):
    """Twelve categories whose levels follow Zipf's law, for a logistic model with a ridge."""

    level_factor: int = 1

    @property
    def alpha(self) -> float:
        return 1 / self.rows

    @property
    def categories(self) -> list[str]:
        return [f"c{j}" for j in range(12)]

    @property
    def flags(self) -> list[object]:
        model: list[object] = ["--family", "binomial", "--alpha", self.alpha, "--keep-all-levels"]
        return [self.path, "--target", "y", "--categorical", ",".join(self.categories), *model]

    def draw(self, random: np.random.Generator) -> dict[str, Any]:
        counts = [3, 8, 24, 100, 300, 1000, 3000, 10_000, 30_000, 60_000, 100_000, 200_000]
        columns, eta = {}, np.full(self.rows, -1.5)
        for name, count in zip(self.categories, counts, strict=True):
            shares = 1 / np.arange(1, count * self.level_factor + 1)
            codes = random.choice(len(shares), self.rows, p=shares / shares.sum())
            eta += random.normal(0, 0.4, len(shares))[codes]
            columns[name] = codes.astype(np.int32)
        return columns | {"y": (random.random(self.rows) < expit(eta)).astype(np.int8)}

    def objective_and_floor(self, model: dict[str, Any]) -> tuple[float, float]:
        """The floor is the dual objective, at the residuals of the best intercept."""
        effects, y = self.effects(model["features"], model["coef"][0]), self.columns["y"]
        eta = model["intercept"][0] + sum(effects[c][self.columns[c]] for c in self.categories)
        penalty = self.alpha / 2 * np.square(model["coef"][0]).sum()
        objective = np.mean(np.logaddexp(0, eta) - y * eta) + penalty
        for _ in range(3):
            mean = expit(eta)
            eta -= np.mean(mean - y) / np.mean(mean * (1 - mean))
        residuals = (expit(eta) - y) / self.rows
        slopes = (np.bincount(self.columns[c], residuals) for c in self.categories)
        entropy = np.mean(np.logaddexp(0, eta) - expit(eta) * eta)
        return objective, entropy - sum(own @ own for own in slopes) / (2 * self.alpha)


@dataclass(frozen=True)
class Panel(CodedTable):
    """Wages over ten years. Workers move along a ring of firms, which links them only weakly,
    or else to any firm."""

    is_ring: bool = True
    rows_a_worker: int = 10
    has_counts: bool = False  # A second target, `n`, with the same effects.

    @property
    def flags(self) -> list[object]:
        return [self.path, "--target", "y", "--categorical", "worker,firm,year"]

    def draw(self, random: np.random.Generator) -> dict[str, Any]:
        row, firms = np.arange(self.rows), self.rows // (23 * self.rows_a_worker)
        firm = row % firms if self.is_ring else random.integers(0, firms, self.rows)
        codes = {"worker": row // self.rows_a_worker, "firm": firm, "year": row % 10}
        x1, x2 = random.normal(size=(2, self.rows)).round(4)
        noise, eta = random.normal(size=self.rows), 0.5 * x1 - 0.25 * x2
        eta += sum(random.normal(0, 0.5, own.max() + 1)[own] for own in codes.values())
        columns = codes | {"x1": x1, "x2": x2, "y": (eta + noise).round(4)}
        if self.has_counts:
            columns["n"] = random.poisson(np.exp(eta) * random.gamma(2, 0.5, self.rows))
        return columns

    @cached_property
    def least_objective(self) -> float:
        """The optimum, by the normal equations after each worker's means are subtracted."""
        own = self.columns
        worker, firm, year = (
            sparse.csr_array((np.ones(self.rows), own[name], np.arange(self.rows + 1)))
            for name in ("worker", "firm", "year")
        )
        rest = sparse.hstack([firm, year, sparse.csr_array(np.c_[own["x1"], own["x2"]])], "csr")
        sums, y = worker.T @ rest, own["y"] - worker @ (worker.T @ own["y"]) / self.rows_a_worker
        normal = (
            rest.T @ rest
            - sums.T @ sums / self.rows_a_worker
            + 1e-8 * sparse.eye_array(rest.shape[1])
        )
        if self.is_ring:
            best = splu(normal.tocsc(), "NATURAL", diag_pivot_thresh=0).solve(rest.T @ y)
        else:
            scaling = sparse.diags_array(1 / normal.diagonal())
            best = sparse.linalg.cg(normal, rest.T @ y, rtol=1e-10, M=scaling)[0]
        residuals = y - rest @ best + worker @ (sums @ best) / self.rows_a_worker
        return float(np.mean(residuals**2) / 2)

    def objective_and_floor(self, model: dict[str, Any]) -> tuple[float, float]:
        effects, own = self.effects(model["features"], model["coef"][0]), self.columns
        eta = model["intercept"][0] + effects["x1"] * own["x1"] + effects["x2"] * own["x2"]
        eta += sum(effects[name][own[name]] for name in ("worker", "firm", "year"))
        return np.mean((own["y"] - eta) ** 2) / 2, self.least_objective


CLICKS = Clicks("clicks", 2_000_000)
PANEL_HARD = Panel("panel-hard", 2_000_000)
