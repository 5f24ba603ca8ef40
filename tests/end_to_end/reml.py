"""Penalized fits with their REML penalties, from SciPy's interpolating splines and optimizer."""

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.linalg import block_diag, null_space
from scipy.optimize import minimize


def spline(x, k, period=None):
    """The basis of the values at the knots, and its roughness on knots that span a length of 1."""
    if period:
        knots, x = np.linspace(0, period, k), np.mod(x, period)
        curves = CubicSpline(knots, np.r_[np.eye(k - 1), np.eye(k - 1)[:1]], bc_type="periodic")
    else:
        knots = np.quantile(np.unique(x), np.linspace(0, 1, k))
        curves = CubicSpline(knots, np.eye(k), bc_type="natural")
    nodes, weights = np.polynomial.legendre.leggauss(2)
    widths = np.diff(knots)[:, None]
    bends = curves((knots[:-1, None] + widths * (nodes + 1) / 2).ravel(), 2)
    return curves(x), bends.T * (widths * weights / 2).ravel() @ bends * np.ptp(knots) ** 3


def centred(basis, *roughnesses):
    free = null_space(basis.mean(0)[None])
    return basis @ free, [free.T @ own @ free for own in roughnesses]


def smooth(x, k=10, period=None):
    return centred(*spline(x, k, period))


def tensor(x, z, k):
    (a, along_a), (b, along_b) = spline(x, k), spline(z, k)
    basis = (a[:, :, None] * b[:, None]).reshape(len(a), -1)
    return centred(basis, np.kron(along_a, np.eye(k) / k), np.kron(np.eye(k) / k, along_b))


def indicators(codes):
    return (np.asarray(codes)[:, None] == np.unique(codes)).astype(float)


def random_effect(codes):
    basis = indicators(codes)
    return basis, [np.eye(basis.shape[1])]


class Fit:
    """Each term is a basis and its roughnesses. Penalties are on the scale of the mean loss."""

    def __init__(self, y, terms, family="gaussian", penalties=None, weights=None):
        self.x = np.column_stack([np.ones(len(y)), *(basis for basis, _ in terms)])
        sizes = [basis.shape[1] for basis, _ in terms]
        self.forms = [
            block_diag(0, *(own if j == i else np.zeros((n, n)) for j, n in enumerate(sizes)))
            for i, (_, roughnesses) in enumerate(terms)
            for own in roughnesses
        ]
        self.rank = np.linalg.matrix_rank(sum(own / abs(own).max() for own in self.forms), 1e-11)
        y, prior = np.asarray(y, float), np.ones(len(y)) if weights is None else np.asarray(weights)
        self.is_scaled = family in ("gaussian", "gamma")
        self.eta = np.full(len(y), y.mean() if family == "gaussian" else np.log(y.mean()))
        logs = np.log(prior.sum() * np.array(penalties or [1e-5] * len(self.forms)))
        for _ in range(1 if family == "gaussian" else 12):
            self.linearize(family, y, prior)
            if penalties is None:
                bounds = [(-25, 12)] * len(logs)
                logs = minimize(self.criterion, logs, bounds=bounds, tol=1e-13, jac="3-point").x
            self.eta = self.x @ np.linalg.solve(self.gram + self.penalty(logs), self.moments)
        self.penalties = np.exp(logs) / prior.sum()
        self.inverse = np.linalg.inv(self.gram + self.penalty(logs))
        shares = np.split(np.diag(self.inverse @ self.gram)[1:], np.cumsum(sizes)[:-1])
        self.edf = [own.sum() for own in shares]

    def linearize(self, family, y, prior):
        mean = self.eta if family == "gaussian" else np.exp(self.eta)
        slope, curvature = {
            "gaussian": lambda: (mean - y, 1),
            "poisson": lambda: (mean - y, mean),
            "gamma": lambda: (1 - y / mean, y / mean),
        }[family]()
        self.gram = self.x.T * (prior * curvature) @ self.x
        self.moments = self.x.T @ (prior * (curvature * self.eta - slope))
        # Pearson's statistic, as the quadratic model has it at coefficients of 0.
        self.squares = prior @ (slope**2 - 2 * slope * self.eta + curvature * self.eta**2)

    def penalty(self, logs):
        return sum(np.exp(log) * own for log, own in zip(logs, self.forms, strict=True))

    def criterion(self, logs):
        penalty = self.penalty(logs)
        left = self.squares - self.moments @ np.linalg.solve(self.gram + penalty, self.moments)
        rows = len(self.x) - len(penalty) + self.rank
        return (
            (rows * np.log(left / self.squares) if self.is_scaled else left - self.squares)
            + np.linalg.slogdet(self.gram + penalty)[1]
            - np.log(np.linalg.eigvalsh(penalty)[-self.rank :]).sum()
        ) / 2
