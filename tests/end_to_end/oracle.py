"""Test problems, and their optima by a method that shares nothing with the program."""

import numpy as np
from scipy.special import expit, xlogy


def mean_of(family, eta):
    return {
        "gaussian": lambda: eta,
        "binomial": lambda: expit(eta),
        "poisson": lambda: np.exp(eta),
    }[family]()


def objective(family, x, y, coef, intercept, alpha=0.0):
    eta = x @ np.asarray(coef) + intercept
    if family == "gaussian":
        loss = (eta - y) ** 2 / 2
    elif family == "binomial":
        loss = np.logaddexp(0, eta) - y * eta + xlogy(y, y) + xlogy(1 - y, 1 - y)
    else:
        loss = np.exp(eta) - y - y * eta + xlogy(y, y)
    return loss.mean() + alpha / 2 * np.square(coef).sum()


def optimum(family, x, y, alpha=0.0, intercept=True):
    """Damped Newton steps in a basis where the columns are orthonormal."""
    x = x.astype(float)
    centre = np.median(x, 0) * intercept
    design = np.c_[np.full(len(x), float(intercept)), x - centre]
    scale = np.sqrt((design**2).mean(0) + alpha)
    scale[scale == 0] = 1
    penalty = np.diag(np.r_[0, np.full(x.shape[1], np.sqrt(alpha * len(x)))])
    _, values, vt = np.linalg.svd(np.linalg.qr(np.r_[design, penalty] / scale, mode="r"))
    kept = values > 1e-9 * values[0]
    to_coefficients = vt[kept].T / values[kept] / scale[:, None]
    basis, ridge = design @ to_coefficients, penalty @ to_coefficients

    def value(v):
        with np.errstate(over="ignore"):
            return objective(family, basis, y, v, 0) + np.square(ridge @ v).sum() / 2 / len(x)

    v = np.zeros(kept.sum())
    for _ in range(200):
        mean = mean_of(family, basis @ v)
        variance = {"gaussian": np.ones(len(x)), "binomial": mean * (1 - mean), "poisson": mean}[
            family
        ]
        gradient = basis.T @ (mean - y) + ridge.T @ (ridge @ v)
        step = np.linalg.solve(basis.T @ (basis * variance[:, None]) + ridge.T @ ridge, gradient)
        if gradient @ step < 1e-17 * len(x) * value(v) and abs(basis @ step).max() < 1e-3:
            w = to_coefficients @ v
            return w[1:], w[0] * intercept - centre @ w[1:]
        while not value(v - step) <= value(v) * (1 + 1e-13):
            step /= 2
        v -= step
    raise AssertionError("the oracle did not converge")


def gap(model, x, y, output=0):
    """How far a model's objective lies above the optimum, relative to it."""
    family, alpha, x = model["family"], model["alpha"], x.astype(float)
    best = objective(family, x, y, *optimum(family, x, y, alpha, model["fit_intercept"]), alpha)
    return (
        objective(family, x, y, model["coef"][output], model["intercept"][output], alpha) / best - 1
    )


def draw(family, eta, random):
    if family == "gaussian":
        return eta + random.normal(size=eta.shape)
    mean = mean_of(family, eta)
    return (
        random.random(eta.shape) < mean if family == "binomial" else random.poisson(mean)
    ).astype(float)


def make_problem(family, rows, columns, outputs=(), seed=0):
    """Correlated float32 columns of uneven scale and mean."""
    random = np.random.default_rng(seed)
    z = random.normal(size=(rows, columns)) + random.normal(size=(rows, 3)) @ random.normal(
        size=(3, columns)
    )
    eta = z @ random.normal(size=(columns, *outputs))
    x = (z + random.normal(0, 3, columns)) * 10 ** random.uniform(-2, 2, columns)
    return x.astype("f4"), draw(family, eta / eta.std(), random)


def save(x, y):
    """Writes the arrays to the current folder, and returns the arguments that name them."""
    np.save("x.npy", x)
    np.save("y.npy", y)
    return ["x.npy", "--labels", "y.npy"]


def save_libsvm(x, y):
    with open("data.svm", "w") as file:
        for label, row in zip(y.tolist(), x, strict=True):
            print(label, *(f"{j}:{float(row[j])!r}" for j in row.nonzero()[0]), file=file)
    return ["data.svm"]


def violation(model, x, y, output=0, groups=None):
    """How far a model is from the conditions for an optimum, in standard errors of the gradient.

    It holds for every link, penalty and mask. `groups` numbers each feature's group.
    """
    coef, alpha, ratio = np.array(model["coef"][output]), model["alpha"], model["l1_ratio"]
    eta = x @ coef + model["intercept"][output]
    if model["link"] == "softplus":
        slope = expit(eta) * (1 - y / np.logaddexp(0, eta))
    else:
        slope = mean_of(model["family"], eta) - y
    x = x - x.mean(0)
    gradient = x.T @ slope / len(y) + alpha * (1 - ratio) * coef
    if model["masked"]:
        assert not coef[model["masked"][output]].any()
        gradient[model["masked"][output]] = 0
    groups = np.array(groups) if model["group_lasso"] else np.arange(len(coef))
    for group in np.unique(groups):
        part = groups == group
        strength = alpha * ratio * np.sqrt(part.sum())
        if coef[part].any():
            gradient[part] += strength * coef[part] / np.linalg.norm(coef[part])
        elif gradient[part].any():
            gradient[part] *= max(0, 1 - strength / np.linalg.norm(gradient[part]))
    spread = np.r_[1, np.where(x.std(0) > 0, x.std(0), 1)] * slope.std() / np.sqrt(len(y))
    return np.abs(np.r_[slope.mean(), gradient] / spread).max()
