"""Seeded sparse problems that are too wide for a whole Hessian, and their optima by SciPy."""

from dataclasses import dataclass

import numpy as np
import oracle
import scipy.sparse as sp
from scipy.sparse.linalg import spsolve

PLAIN = 6000
EXTRAS = ["none", "timestamps", "repeats", "dummies", "separating", "separating pair"]


@dataclass
class WideProblem:
    """`basis` spans the same predictors as `x` and an intercept, and is well conditioned."""

    family: str
    alpha: float
    x: sp.csr_matrix
    y: np.ndarray
    basis: sp.csr_matrix
    to_coefficients: sp.csr_matrix
    aliased: list
    separating: list

    @staticmethod
    def draw(seed, extra=None, family=None, alpha=None):
        random = np.random.default_rng(seed)
        extra = extra or EXTRAS[seed % len(EXTRAS)]
        separates = extra.startswith("separating")
        family = family or random.choice(["poisson"] + ["gaussian"] * (not separates))
        if alpha is None:
            alpha = random.choice([0, 1e-7, 1e-3]) if extra in ("none", "timestamps") else 0
        rows = 10 * PLAIN
        # A row has neighbouring columns, which keeps the oracle's factor sparse.
        columns = (np.arange(rows)[:, None] // 10 + [0, 1, 3]) % PLAIN
        values = random.normal(size=columns.shape)
        plain = sp.csr_matrix((values.ravel(), columns.ravel(), np.arange(rows + 1) * 3))
        eta = plain @ random.normal(0, 0.15, PLAIN) + 2
        plain = plain @ sp.diags(10 ** random.uniform(-1, 2, PLAIN))
        added = own = np.zeros((rows, 0))
        mixing, aliased, separating = None, [], []
        if extra == "timestamps":
            start = np.round(1.7e9 + random.uniform(0, 9.5e7, rows))
            length = np.round(random.exponential(30, rows))
            eta += length / 150
            added = np.c_[start, start + length]
            own, mixing = np.c_[(start - 1.75e9) / 1e7, length], [[1e-7, -1], [0, 1]]
        elif extra == "repeats":
            count = random.choice([1, 9])
            added = (plain[:, 10 : 10 + count] * 2 - plain[:, 50 : 50 + count]).toarray()
            aliased = list(range(PLAIN, PLAIN + count))
        elif extra == "dummies":
            added = np.eye(12)[random.integers(0, 12, rows)]
            own, aliased = added[:, :-1], [PLAIN + 11]
        y = oracle.draw(family, eta, random)
        if separates:
            is_rare, shared = np.arange(rows) % 3001 == 0, random.random(rows) < 0.3
            y[is_rare] = 0
            added = is_rare[:, None] * 1.0
            if extra == "separating pair":
                added = np.c_[shared & ~is_rare, shared | is_rare] * 1.0
            separating = list(range(PLAIN, PLAIN + added.shape[1]))
        blocks = [sp.eye(PLAIN), mixing or np.eye(own.shape[1])]
        to_coefficients = sp.block_diag([sp.csr_matrix(block) for block in blocks])
        return WideProblem(
            family,
            float(alpha),
            sp.hstack([plain, added]).tocsr(),
            y,
            sp.hstack([plain, own, np.ones((rows, 1))]).tocsr(),
            sp.hstack([to_coefficients, np.zeros((to_coefficients.shape[0], 1))]).tocsr(),
            aliased,
            separating,
        )

    def save(self):
        x = self.x
        x.sort_indices()
        cells = [f"{j}:{v!r}" for j, v in zip(x.indices.tolist(), x.data.tolist(), strict=True)]
        with open("wide.svm", "w") as file:
            for label, first, end in zip(self.y.tolist(), x.indptr, x.indptr[1:], strict=False):
                print(label, *cells[first:end], file=file)
        return ["wide.svm", "--family", self.family, "--alpha", self.alpha]

    def objective_of(self, model):
        coef, intercept = model["coef"][0], model["intercept"][0]
        return oracle.objective(self.family, self.x, self.y, coef, intercept, self.alpha)

    def optimum(self):
        z, ridge = self.basis, self.alpha * (self.to_coefficients.T @ self.to_coefficients)
        v = np.zeros(z.shape[1])
        v[-1] = np.log(self.y.mean()) if self.family == "poisson" else 0
        for _ in range(60):
            mean = oracle.mean_of(self.family, z @ v)
            weights = sp.diags(mean if self.family == "poisson" else np.ones(len(mean)))
            gradient = z.T @ (mean - self.y) / len(mean) + ridge @ v
            hessian = (z.T @ weights @ z / len(mean) + ridge).tocsc()
            step = spsolve(hessian, gradient, permc_spec="MMD_AT_PLUS_A")
            v -= step / max(1, abs(z @ step).max() / 2 if self.family == "poisson" else 1)
            if gradient @ step < 1e-14:
                return oracle.objective(self.family, z, self.y, v, 0) + v @ ridge @ v / 2
        raise AssertionError("the oracle did not converge")
