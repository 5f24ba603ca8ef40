"""The sparse timing workload: documents as unit-length tf-idf rows, in a LIBSVM file."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy import optimize, sparse
from scipy.special import expit
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.feature_extraction.text import TfidfTransformer

from bench.common import FOLDER
from bench.workloads import Floats


@dataclass(frozen=True)
class Sparse:
    """Words follow Zipf's law, and a fifth of them tell the class. There is no intercept."""

    name: str
    rows: int
    columns: int
    words: int  # In the median document.
    seed: int = 0
    is_sorted: bool = False  # By the label.

    @property
    def path(self) -> Path:
        return FOLDER / f"{self.name}.svm"

    @property
    def alpha(self) -> float:
        return 1 / self.rows

    @property
    def paths(self) -> list[Path]:
        return [self.path]

    @property
    def flags(self) -> list[object]:
        return [self.path, "--family", "binomial", "--alpha", self.alpha, "--no-intercept"]

    def ensure(self) -> None:
        if self.path.exists():
            return
        FOLDER.mkdir(parents=True, exist_ok=True)
        random = np.random.default_rng(self.columns + self.seed)
        usage = random.permutation((10.0 + np.arange(self.columns)) ** -1.1)
        lengths = (self.words * np.exp(0.6 * random.normal(size=self.rows))).astype(int).clip(4)
        documents = np.repeat(np.arange(self.rows, dtype=np.int32), lengths)
        words = random.choice(self.columns, len(documents), p=usage / usage.sum()).astype(np.int32)
        counts = sparse.csr_matrix((np.ones(len(words)), (documents, words)))
        x = TfidfTransformer(sublinear_tf=True).fit_transform(counts)
        x.data = x.data.round(7)
        eta = x @ np.where(random.random(x.shape[1]) < 0.2, random.normal(size=x.shape[1]), 0)
        signs = 2 * random.binomial(1, expit(5 * eta / eta.std())) - 1
        partial = self.path.with_suffix(".part")
        order = np.argsort(signs) if self.is_sorted else np.arange(self.rows)
        dump_svmlight_file(x[order], signs[order], str(partial), zero_based=False)
        partial.rename(self.path)

    @cached_property
    def data(self) -> tuple[sparse.csr_matrix, Floats]:
        x, signs = load_svmlight_file(self.path, zero_based=True)
        x.indices, x.indptr = x.indices.astype(np.int32), x.indptr.astype(np.int32)
        return x, signs

    def objective_and_gradient(self, coefficients: Floats) -> tuple[float, Floats]:
        x, signs = self.data
        margins = signs * (x @ coefficients)
        loss = np.logaddexp(0, -margins).mean() + self.alpha / 2 * coefficients @ coefficients
        return float(loss), self.alpha * coefficients - x.T @ (signs * expit(-margins)) / self.rows

    def objective(self, coefficients: Floats) -> float:
        return self.objective_and_gradient(coefficients)[0]

    @cached_property
    def best(self) -> float:
        return self.best_objective(np.zeros(self.data[0].shape[1]))

    def best_objective(self, start: Floats) -> float:
        options = {"ftol": 1e-13, "gtol": 0}
        found = optimize.minimize(
            self.objective_and_gradient, start, jac=True, method="L-BFGS-B", options=options
        )
        return float(found.fun)


SPARSE_LOGISTIC = Sparse("sparse-logistic", 300_000, 47_236, words=71)
