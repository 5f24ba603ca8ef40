"""A panel of firms, and its fits and errors worked out with a dummy for each level."""

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.special import expit

families, links = sm.families, sm.families.links
# Each family's flags, and the same family in statsmodels.
FAMILIES = {
    "gaussian": ([], families.Gaussian()),
    "poisson": (["--family", "poisson"], families.Poisson()),
    "binomial": (["--family", "binomial"], families.Binomial()),
    "probit": (["--family", "binomial", "--link", "probit"], families.Binomial(links.Probit())),
    "gamma": (["--family", "gamma"], families.Gamma(links.Log())),
    "tweedie": (["--family", "tweedie"], families.Tweedie(var_power=1.5)),
    "inverse-gaussian": (["--family", "inverse-gaussian"], families.InverseGaussian(links.Log())),
    "negative-binomial": (
        ["--family", "negative-binomial", "--theta", 2],
        families.NegativeBinomial(alpha=0.5),
    ),
}
# Ways to run a fit that must not change its result.
RUNS = {
    "producer": ["--compute", "producer", "--producers", 1, "--batch-rows", 70],
    "uncached": ["--cache", 0, "--batch-rows", 70],
    "reference": ["--device", "reference"],
    "checkpoint": ["--checkpoint", "state", "--checkpoint-every", 0],
    "parquet": [],
    "tune": ["--grid", "alpha=0,100", "--folds", 3],
}


def make_panel(family="gaussian", rows=400, seed=0):
    """Firms lie within regions. Years and shops cross them."""
    random = np.random.default_rng(seed)
    firm, year, shop, kind = (random.integers(0, size, rows) for size in (16, 5, 9, 3))
    of_firm = random.normal(0, 0.3, 16)[firm]
    x, z = random.normal(size=rows) + of_firm, random.uniform(0, 2, rows)
    shift = random.uniform(-0.3, 0.3, rows)
    eta = 0.4 * x - 0.3 * z + 0.2 * kind + of_firm + 0.1 * (year - 2) + 0.03 * shop + shift
    mean = np.exp(eta)
    y = {
        "gaussian": lambda: eta + random.normal(size=rows) * (0.3 + z / 2),
        "poisson": lambda: random.poisson(2 * mean),
        "binomial": lambda: random.binomial(1, expit(eta)),
        "probit": lambda: random.binomial(1, expit(eta)),
        "gamma": lambda: random.gamma(4, mean / 4),
        "tweedie": lambda: random.gamma(random.poisson(2 * mean), 0.5),
        "inverse-gaussian": lambda: random.wald(mean, 20),
        "negative-binomial": lambda: random.negative_binomial(2, 1 / (1 + mean)),
    }[family]()
    return pd.DataFrame(
        {
            "y": y,
            "x": x,
            "z": z,
            "kind": np.array(["a", "b", "c"])[kind],
            "firm": firm,
            "year": 2000 + year,
            "shop": [f"shop {i}" for i in shop],
            "region": [f"r{i // 2}" for i in firm],
            "w": random.uniform(0.5, 2, rows),
            "shift": shift,
        }
    )


def fit_table(glmfeed, frame, formula, *flags, family="gaussian", run=None, code=0):
    path = "t.parquet" if run == "parquet" else "t.csv"
    if run == "parquet":
        frame.to_parquet(path, row_group_size=150)
    else:
        frame.to_csv(path, index=False)
    job = [path, "--formula", formula, *FAMILIES[family][0], "--tol", 1e-13, *flags]
    return glmfeed.fit(*job, *RUNS.get(run, []), verb="tune" if run == "tune" else "fit", code=code)


def export(glmfeed, table):
    glmfeed.run("export", "model.json", "--table", table, "-o", "table.csv")
    return pd.read_csv("table.csv", dtype={"level": str})


def predict(glmfeed, frame, *flags):
    frame.to_csv("new.csv", index=False)
    glmfeed.run("predict", "model.json", "new.csv", *flags, "-o", "means.csv")
    return pd.read_csv("means.csv")


def codes_of(frame, term):
    return frame.groupby(term.split(":")).ngroup().to_numpy()


def design_of(frame, terms):
    """An intercept, then the terms' columns, without those that repeat earlier ones."""
    columns = [np.ones(len(frame))]
    for term in terms:
        if term in frame and frame[term].dtype == float:
            columns.append(frame[term].to_numpy())
        else:
            codes = codes_of(frame, term)
            columns.extend(np.eye(codes.max() + 1)[codes].T[1:])
    kept, basis = [], np.empty((len(frame), 0))
    for column in columns:
        rest = column - basis @ (basis.T @ column)
        if rest @ rest > 1e-12:
            kept.append(column)
            basis = np.c_[basis, rest / np.linalg.norm(rest)]
    return np.transpose(kept)


def solve(frame, terms, family="gaussian", weights=None, offset=None):
    model = sm.GLM(
        np.asarray(frame.y, float),
        design_of(frame, terms),
        FAMILIES[family][1],
        var_weights=None if weights is None else np.asarray(weights),
        offset=None if offset is None else np.asarray(offset),
    )
    return model.fit(tol=1e-11, tol_criterion="params")


def influences_of(result):
    """For each row, its score times the inverse of the expected information."""
    information = -result.model.hessian(result.params, scale=1, observed=False)
    return result.model.score_obs(result.params, scale=1) @ np.linalg.inv(information)


def clustered(influences, frame, ways, coefficients):
    """Cameron, Gelbach and Miller's covariance, with fixest's default small-sample factors."""

    def part(term):
        sums = pd.DataFrame(influences).groupby(codes_of(frame, term)).sum().to_numpy()
        return sums.T @ sums

    total = sum(map(part, ways)) - (part(":".join(ways)) if len(ways) > 1 else 0)
    least, rows = min(codes_of(frame, way).max() + 1 for way in ways), len(frame)
    return total * least / (least - 1) * (rows - 1) / (rows - coefficients)


def errors_of(covariance):
    return np.sqrt(np.diag(covariance))
