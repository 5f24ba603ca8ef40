"""Seeded tables that are hard to fit, and their verdict and optimum by an independent method."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.sparse as sp
from models import coefficients_by_name
from oracle import mean_of
from scipy.linalg import block_diag, qr, solve_triangular
from scipy.optimize import linprog
from scipy.special import xlogy

LAYOUTS = ["crossed", "nested", "ring", "islands", "cohorts", "rare", "many"]
NUMBERS = ["plain", "timestamps", "cubic", "explained"]


def draw_categories(layout, rows, levels, random):
    row = np.arange(rows)
    first = row * levels // rows
    if layout == "crossed":
        return [first, random.integers(0, 40, rows)]
    if layout == "nested":
        return [first // 7, first, first // 35, random.integers(0, 3, rows)]
    if layout == "ring":  # Each level of the first meets two neighbours of the second.
        return [first, (first * 2 // 3 + row % 2) % (levels * 2 // 3)]
    if layout == "islands":
        return [first, first // 20 * 5 + random.integers(0, 5, rows)]
    if layout == "cohorts":  # Age plus cohort is the period.
        age = random.integers(0, 6, rows)
        return [first // 2, age, first // 2 + age]
    if layout == "rare":
        return [np.where(row < 2 * levels, row // 2, random.zipf(1.5, rows) % levels), row % 5]
    return [first, *(random.integers(0, count, rows) for count in (2, 3, 9, 20, 30))]


def draw_numbers(numbers, first, random):
    """The columns, the same in a basis that loses no digits, and the map from it to the columns'
    coefficients."""
    rows = len(first)
    if numbers == "timestamps":
        start, length = random.integers(0, 9.5e7, rows), random.integers(0, 8, rows)
        columns = np.c_[1.7e9 + start, 1.7e9 + start + length]
        return columns, np.c_[start / 5e7, length], np.array([[1 / 5e7, -1], [0, 1]])
    if numbers == "cubic":
        year = random.integers(2010, 2021, (rows, 1)).astype(float)
        powers = np.array([[1, -2 * 2015, 3 * 2015**2], [0, 1, -3 * 2015], [0, 0, 1]])
        units = np.array([5, 25, 125])
        return year ** [1, 2, 3], (year - 2015) ** [1, 2, 3] / units, powers / units
    plain = random.integers(-999, 999, (rows, 2)) / 512
    if numbers == "explained":
        plain[:, 1] = plain[first, 1]
    return plain + np.array([1e9, 0]), plain, np.eye(2)


@dataclass
class HardTable:
    frame: pd.DataFrame
    family: str
    alpha: float
    keeps_all: bool
    basis: np.ndarray  # Well-conditioned columns that span the intercept and the features.
    to_coefficients: np.ndarray

    @classmethod
    def draw(cls, seed, levels=None, **fixed):
        random = np.random.default_rng(seed)
        choice = {
            "layout": LAYOUTS[seed % len(LAYOUTS)],
            "numbers": NUMBERS[seed % len(NUMBERS)],
            "family": ["gaussian", "poisson", "binomial"][seed % 3],
            "alpha": random.choice([0, 0, 0, 1e-8, 1e-3]),
            "keeps_all": random.random() < 0.3,
            "weight_decades": random.choice([0, 1, 6]),
            "may_separate": random.random() < 0.3,
        } | fixed
        levels = levels or random.choice([60, 520, 520])
        rows, family = 4 * levels, choice["family"]
        codes = draw_categories(choice["layout"], rows, levels, random)
        columns, numbers, to_columns = draw_numbers(choice["numbers"], codes[0], random)
        dummies = [pd.get_dummies(own, drop_first=not choice["keeps_all"]) for own in codes]
        basis = np.column_stack([np.ones(rows), numbers, *dummies]).astype(float)
        eta = basis @ random.normal(0, 0.2, basis.shape[1])
        if family == "gaussian":
            y = eta + random.normal(size=rows)
        elif family == "poisson":
            y = random.poisson(2 * np.exp(eta)) + (0 if choice["may_separate"] else 0.5)
        else:
            y = random.binomial(4, mean_of(family, eta)) / 4
            y = y if choice["may_separate"] else 0.1 + 0.8 * y
        frame = pd.DataFrame(columns).add_prefix("x")
        frame = frame.assign(**{f"k{i}": own for i, own in enumerate(codes)})
        frame = frame.assign(y=y, w=10 ** random.uniform(0, choice["weight_decades"], rows))
        levels_alone = np.eye(basis.shape[1] - 1 - len(to_columns))
        to_coefficients = block_diag(np.zeros((0, 1)), to_columns, levels_alone)
        return cls(frame, family, choice["alpha"], choice["keeps_all"], basis, to_coefficients)

    @property
    def categories(self):
        return [name for name in self.frame if name.startswith("k")]

    def save(self):
        """Writes t.csv, and returns the arguments that fit it."""
        self.frame.to_csv("t.csv", index=False)
        return [
            *("t.csv", "--target", "y", "--weight", "w", "--family", self.family),
            *("--categorical", ",".join(self.categories)),
            *(["--alpha", self.alpha] if self.alpha else []),
            *(["--keep-all-levels"] if self.keeps_all else []),
        ]

    def has_optimum(self):
        """Whether no direction improves some rows at the edge of the range and moves no others."""
        y = self.frame.y.to_numpy()
        signs = (y == 0) * -1.0 + (y == 1) * (self.family == "binomial")
        if self.family == "gaussian" or self.alpha > 0 or not signs.any():
            return True
        edge = sp.csr_matrix(self.basis[signs != 0] * signs[signs != 0, None])
        inner, count = sp.csr_matrix(self.basis[signs == 0]), edge.shape[0]
        gain = linprog(
            -np.ravel(edge.sum(0)),
            A_ub=sp.vstack([edge, -edge]),
            b_ub=np.r_[np.ones(count), np.zeros(count)],
            A_eq=inner,
            b_eq=np.zeros(inner.shape[0]),
            bounds=(None, None),
        )
        return -gain.fun < 0.5

    def loss(self, eta):
        y = self.frame.y.to_numpy()
        if self.family == "gaussian":
            losses = (eta - y) ** 2 / 2
        elif self.family == "binomial":
            losses = np.logaddexp(0, eta) - y * eta + xlogy(y, y) + xlogy(1 - y, 1 - y)
        else:
            losses = np.exp(eta) - y - y * eta + xlogy(y, y)
        return np.average(losses, weights=self.frame.w)

    def optimum(self):
        """The least objective and the rank, by damped Newton steps that each take a QR."""
        y, weights = self.frame.y.to_numpy(), self.frame.w.to_numpy() / self.frame.w.sum()
        triangle, order = qr(self.basis.T @ self.basis, mode="r", pivoting=True)
        rank = np.sum(abs(np.diag(triangle)) > 1e-11 * abs(triangle[0, 0]))
        kept = order if self.alpha else order[:rank]
        basis, ridge = self.basis[:, kept], np.sqrt(self.alpha) * self.to_coefficients[:, kept]

        def objective(v):
            with np.errstate(over="ignore"):
                return self.loss(basis @ v) + np.square(ridge @ v).sum() / 2

        v = np.zeros(len(kept))
        for _ in range(200):
            mean = mean_of(self.family, basis @ v)
            variance = {"gaussian": 1, "binomial": mean * (1 - mean), "poisson": mean}[self.family]
            rows = np.r_[basis * np.sqrt(weights * variance)[:, None], ridge]
            root = np.linalg.qr(rows, mode="r")
            gradient = basis.T @ (weights * (mean - y)) + ridge.T @ (ridge @ v)
            step = solve_triangular(root, solve_triangular(root, gradient, trans="T"))
            if gradient @ step < 1e-12 * objective(v):
                return objective(v), rank
            while not objective(v - step) <= objective(v) * (1 + 1e-13):
                step /= 2
            v -= step
        raise AssertionError("the oracle did not converge")

    def objective_of(self, model):
        """From the model's coefficients and the columns as they are written, in long doubles."""
        coefficients = coefficients_by_name(model)
        eta = np.full(len(self.frame), model["intercept"][0], np.longdouble)
        for name, column in self.frame.drop(columns=["y", "w"]).items():
            if name in self.categories:
                eta += [coefficients.get(f"{name}={level}", 0) for level in column]
            else:
                eta += column.to_numpy(np.longdouble) * coefficients[name]
        return self.loss(eta.astype(float)) + self.alpha / 2 * np.square(model["coef"]).sum()
