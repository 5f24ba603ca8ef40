"""A table of claims with a target for every family, and statsmodels' fits of it."""

import warnings

import numpy as np
import pandas as pd
import statsmodels.api as sm

LINKS = {
    "identity": sm.families.links.Identity(),
    "log": sm.families.links.Log(),
    "logit": sm.families.links.Logit(),
    "probit": sm.families.links.Probit(),
    "cloglog": sm.families.links.CLogLog(),
    "inverse": sm.families.links.InversePower(),
}
THETA, POWER = 2.5, 1.4
FAMILIES = {
    "gaussian": sm.families.Gaussian,
    "binomial": sm.families.Binomial,
    "poisson": lambda link: sm.families.Poisson(link, check_link=False),
    "gamma": sm.families.Gamma,
    "tweedie": lambda link: sm.families.Tweedie(link, POWER),
    "inverse-gaussian": sm.families.InverseGaussian,
    "negative-binomial": lambda link: sm.families.NegativeBinomial(link, 1 / THETA),
}
SHAPES = {"tweedie": ["--power", POWER], "negative-binomial": ["--theta", THETA]}


def make_claims(family, rows=600, zones=4, seed=0):
    """Writes claims.csv. Its means stay well inside the range of every link."""
    random = np.random.default_rng(seed)
    zone = random.integers(zones, size=rows)
    table = pd.DataFrame(
        {
            "age": random.uniform(20, 70, rows),
            "zone": [f"z{z:02}" for z in zone],
            "year": 2000 + random.normal(size=rows),
            "share": random.uniform(0.5, 2, rows),
            "shift": random.uniform(0, 0.02, rows),
        }
    )
    mean = 3 * np.exp(0.01 * (table.age - 45) + 0.1 * (zone % 3) + 0.05 * (table.year - 2000))
    table["y"] = {
        "gaussian": lambda: random.normal(mean),
        "binomial": lambda: 1 * (random.random(rows) < mean / 10),
        "poisson": lambda: random.poisson(mean),
        "gamma": lambda: random.gamma(2, mean / 2),
        "tweedie": lambda: random.gamma(random.poisson(mean / 2), 2),
        "inverse-gaussian": lambda: random.wald(mean, 20),
        "negative-binomial": lambda: random.poisson(random.gamma(THETA, mean / THETA)),
        "multinomial": lambda: np.array(["high", "low", "mid", "none"])[
            (np.outer(mean, [0.5, 0, 0.2, -0.1]) + random.gumbel(size=(rows, 4))).argmax(1)
        ],
    }[family]()
    table.to_csv("claims.csv", index=False)
    return table


def flags_for(family):
    features = ["--features", "age,zone,year", "--batch-rows", 170]
    return ["claims.csv", "--target", "y", "--family", family, *SHAPES.get(family, []), *features]


def design(table, model):
    """The design matrix of a model's features, with a first column of ones."""

    def column(name):
        source, is_level, level = name.partition("=")
        return table[source].astype(str) == level if is_level else table[source]

    return np.column_stack([np.ones(len(table)), *map(column, model["features"])]).astype(float)


def reference(table, model, cov_type="nonrobust", **terms):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # statsmodels warns of links that can leave the range.
        family = FAMILIES[model["family"]](LINKS[model["link"]])
        glm = sm.GLM(table.y.to_numpy(), design(table, model), family, **terms)
        return glm.fit(tol=1e-11, tol_criterion="params", maxiter=300, cov_type=cov_type)
