"""Formulas give the designs that R gives, from every format and on every placement."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from cuda_stand_in import MODULE, set_variables
from scipy.interpolate import BSpline

RICH = "n ~ g * log(x) + poly(z, 2) + bs(x, df=5):h + cut(z, [-9, 0, 1, 9]) + offset(log(years))"


@pytest.fixture
def table(glmfeed):
    random, rows = np.random.default_rng(0), 600
    frame = pd.DataFrame(
        {
            "x": random.uniform(1, 9, rows).round(3),
            "z": random.normal(size=rows).round(3),
            "g": random.choice(list("abc"), rows),
            "h": random.choice(["u", "v"], rows),
            "years": random.uniform(0.5, 2, rows).round(2),
        }
    )
    frame["n"] = random.poisson(frame.years * np.sqrt(frame.x) * np.where(frame.g == "b", 2, 1))
    frame.to_csv("t.csv", index=False)
    return frame


def design(glmfeed, formula, path="t.csv"):
    names = glmfeed.report("inspect", path, "--formula", formula, "-o", "x.npy")["features"]
    return pd.DataFrame(np.load("x.npy"), columns=names)


def splines(training, x, features):
    knots = np.quantile(training, np.linspace(0, 1, features - 1))
    basis = BSpline(np.r_[[knots[0]] * 3, knots, [knots[-1]] * 3], np.eye(features + 1), 3)
    within = np.clip(x, knots[0], knots[-1])
    return (basis(within) + basis.derivative()(within) * (x - within)[:, None])[:, 1:]


@pytest.mark.parametrize(
    ("terms", "names"),
    [
        ("g * x", "g=b g=c x g=b:x g=c:x"),
        ("x:g", "x:g=a x:g=b x:g=c"),
        ("g:h + h", "h=v g=b:h=u g=c:h=u g=b:h=v g=c:h=v"),
        ("h / x", "h=v h=u:x h=v:x"),
        ("0 + x + g + h", "x g=a g=b g=c h=v"),
        ("(x + z + h)^2 - z:h - 1", "x z h=u h=v x:z x:h=v"),
        (". - years - g", "x z h=v"),
        ("C(g, base='c') * `x`", "g=a g=b x g=a:x g=b:x"),
    ],
)
def test_terms_have_the_features_of_r(glmfeed, table, terms, names):
    found = design(glmfeed, "n ~ " + terms)
    assert list(found) == names.split()
    for name in found:
        expected = np.ones(len(table))
        for column, _, level in (part.partition("=") for part in name.split(":")):
            expected = expected * (table[column] == level if level else table[column])
        np.testing.assert_array_equal(found[name], expected)


def test_arithmetic_has_the_precedence_of_r(glmfeed, table):
    x, z = table.x, table.z
    expected = {
        "I(-x^2 / 4 - 2^-z * 1e-1)": -(x**2) / 4 - 2 ** (-z) / 10,
        "sqrt(abs(z)) ": np.sqrt(abs(z)),
        "log1p(exp(z))": np.log1p(np.exp(z)),
        "I(x > 5 & !z <= 0 | g == 'a')": (x > 5) & (z > 0) | (table.g == "a"),
        "I(x * (h != 'u'))": x * (table.h != "u"),
    }
    found = design(glmfeed, "n ~ " + "+".join(expected))
    assert list(found) == [name.strip() for name in expected]
    np.testing.assert_allclose(found, np.column_stack(list(expected.values())), rtol=1e-14)


def test_curves_and_bands_are_those_of_r(glmfeed, table):
    np.testing.assert_allclose(
        design(glmfeed, "n ~ bs(x, df=6)"), splines(table.x, table.x.values, 6), atol=1e-13
    )
    q, r = np.linalg.qr(np.vander(table.z, 4, increasing=True))
    expected = (q * np.sign(np.diag(r)))[:, 1:]
    np.testing.assert_allclose(design(glmfeed, "n ~ poly(z, 3)"), expected, atol=1e-13)
    edge = table.x[0]
    found = design(glmfeed, f"n ~ cut(x, [0, {edge}, Inf])")
    assert list(found) == [f"cut(x, [0, {edge}, Inf])=({edge},inf]"]
    np.testing.assert_array_equal(found.iloc[:, 0], table.x > edge)


def test_a_spline_keeps_its_knots_and_goes_on_straight(glmfeed, table):
    model = glmfeed.fit("t.csv", "--formula", "log1p(n) ~ bs(x, df=6)")
    assert model["formula"] == "log1p(n) ~ bs(x, df=6)" and model["outputs"] == ["log1p(n)"]
    x = np.array([-30, 0, 4.5, 9.5, 100])
    pd.DataFrame({"x": x}).to_csv("new.csv", index=False)
    peer = sm.OLS(np.log1p(table.n), sm.add_constant(splines(table.x, table.x.values, 6))).fit()
    expected = peer.predict(sm.add_constant(splines(table.x, x, 6)))
    np.testing.assert_allclose(glmfeed.predict("new.csv"), expected, rtol=1e-7)


def reference_fit(glmfeed, table):
    x = sm.add_constant(design(glmfeed, RICH))
    return sm.GLM(table.n, x, sm.families.Poisson(), exposure=table.years).fit(tol=1e-12)


@pytest.mark.parametrize(
    "how",
    [
        "t.csv --std-errors",
        "t.parquet",
        "shuffled.csv --batch-rows 37 --cache 0",
        "t.csv --producers 2 --compute producer --batch-rows 100",
        "t.csv --device reference",
        "t.csv --solver lbfgs",
        "t.csv --device cuda",
    ],
)
def test_a_formula_reaches_the_optimum_everywhere(glmfeed, table, monkeypatch, how):
    table.to_parquet("t.parquet")
    table.sample(frac=1, random_state=1).to_csv("shuffled.csv", index=False)
    peer = reference_fit(glmfeed, table)
    if "cuda" in how:
        set_variables(monkeypatch, MODULE)
    model = glmfeed.fit(*how.split(), "--formula", RICH, "--family", "poisson", "--tol", 1e-12)
    assert model["deviance"][0] == pytest.approx(peer.deviance, rel=1e-10)
    np.testing.assert_allclose(glmfeed.predict("t.csv"), peer.fittedvalues, rtol=1e-5)
    if "--std-errors" in how:
        np.testing.assert_allclose(model["std_errors"][0], peer.bse.iloc[1:], rtol=1e-5)


@pytest.mark.parametrize(
    "flags",
    [
        "fit --solver svrg --alpha 0.01 --minibatch 8 --tol 1e-12",
        "fit --alpha 0.01 --l1-ratio 0.5 --tol 1e-12",
        "tune --grid alpha=0.001,0.1 --tol 1e-12",
    ],
)
def test_sparse_products_fit_as_their_columns_do(glmfeed, table, flags):
    table["k"] = [f"k{i % 30:02}" for i in range(len(table))]
    table.to_csv("t.csv", index=False)
    formula = "n ~ k * z + k:bs(x)"
    design(glmfeed, formula).assign(n=table.n).to_csv("wide.csv", index=False)
    verb, *flags = flags.split()
    plain = glmfeed.fit("wide.csv", "--target", "n", *flags, verb=verb)
    model = glmfeed.fit("t.csv", "--formula", formula, *flags, verb=verb)
    assert model["objective"] == pytest.approx(plain["objective"], rel=1e-7)


def test_columns_may_also_be_weights_or_folds(glmfeed, table):
    formula = "I(n / years) ~ g + log(years)"
    flags = ["--family", "poisson", "--weight", "years", "--alpha", 0, "--fold-by", "x"]
    glmfeed.tune("t.csv", "--formula", formula + " + x", *flags)
    table.drop(columns="n").to_csv("new.csv", index=False)
    x = np.c_[np.ones(len(table)), table.g == "b", table.g == "c", np.log(table.years), table.x]
    peer = sm.GLM(table.n, x, sm.families.Poisson(), exposure=table.years).fit()
    np.testing.assert_allclose(glmfeed.predict("new.csv"), peer.mu / table.years, rtol=1e-4)


def test_a_missing_cell_drops_its_row_and_gets_no_prediction(glmfeed, table):
    formula = "n ~ I(z > 0) + x:g + bs(years, df=5)"
    table[4:].to_csv("clean.csv", index=False)
    clean = glmfeed.fit("clean.csv", "--formula", formula)
    for row, column in enumerate(["z", "x", "g", "years"]):
        table.loc[row, column] = None
    table.to_csv("t.csv", index=False)
    model = glmfeed.fit("t.csv", "--formula", formula)
    assert model["rows_dropped"] == 4 and model["curves"] == clean["curves"]
    np.testing.assert_allclose(model["coef"], clean["coef"], rtol=1e-8)
    assert list(np.flatnonzero(np.isnan(glmfeed.predict("t.csv")))) == [0, 1, 2, 3]


@pytest.mark.parametrize("path", ["t.csv", "t.parquet"])
def test_rare_and_unseen_levels_are_pooled(glmfeed, path):
    frame = pd.DataFrame({"zip": [7, 7, 7, 20, 20, 20, 3, 9], "y": [1, 1, 1, 2, 2, 2, 4, 6]})
    frame.to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet")
    model = glmfeed.fit(path, "--formula", "y ~ C(zip, min_count=3)")
    assert model["features"] == ["zip=20", "zip=(other)"]
    (glmfeed.folder / "new.csv").write_text("zip\n7.0\n20\n3\n555\n")
    assert glmfeed.predict("new.csv") == pytest.approx([1, 2, 5, 5])


@pytest.mark.parametrize("path", ["t.csv", "t.parquet"])
@pytest.mark.parametrize("model", [["--formula", "n ~ x + z + g"], ["--target", "n"]])
def test_imputation_fills_in_means_and_says_where(glmfeed, table, path, model):
    table = table[["x", "z", "g", "n"]].astype({"n": float})
    table.loc[:40, "x"], table.loc[30:70, "g"], table.loc[90, "n"] = np.nan, None, np.nan
    table.loc[5, "g"], table.loc[90, "g"] = "only beside a gap", "only in a dropped row"
    table.to_csv("t.csv", index=False)
    table.to_parquet("t.parquet")
    fitted = glmfeed.fit(path, *model, "--missing", "impute")
    kept = table.drop(90)
    levels = pd.get_dummies(kept.g.fillna("~"), drop_first=True)
    x = np.c_[kept.x.fillna(kept.x.mean()), kept.z, levels, kept.x.isna()].astype(float)
    peer = sm.OLS(kept.n, sm.add_constant(x)).fit()
    assert fitted["features"][-2:] == ["g=(missing)", "x=(missing)"] and fitted["rows"] == 599
    np.testing.assert_allclose(fitted["coef"][0], peer.params.iloc[1:], atol=1e-8)
    (glmfeed.folder / "new.csv").write_text("x,z,g\nNA,NA,NA\n")
    expected = peer.params @ [1, kept.x.mean(), kept.z.mean(), 0, 0, 0, 1, 1]
    assert glmfeed.predict("new.csv") == pytest.approx([expected])


def test_knots_of_many_distinct_values_do_not_depend_on_their_order(glmfeed):
    x = 1.7e9 + np.random.default_rng(0).exponential(1000, 300_000)
    knots = []
    for order in x, np.sort(x):
        pd.DataFrame({"x": order, "y": order % 1}).to_parquet("t.parquet")
        knots.append(glmfeed.fit("t.parquet", "--formula", "y ~ bs(x, df=6)")["curves"][0]["knots"])
    assert knots[0] == knots[1]
    np.testing.assert_allclose(knots[0], np.quantile(x, np.linspace(0, 1, 5)), rtol=0, atol=0.01)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("n ~ x + log(yeers)", 'character 13, "yeers)": t.csv has no column "yeers"'),
        ("n ~ yeers", 'did you mean "years"?'),
        ("n ~ . - yeers", 'did you mean "years"?'),
        ("n ~ log(x - 5)", 'column "x": log(x - 5) has no finite value'),
        ("n ~ cut(x, [2, 5, 9])", "lies in no band"),
        ("n ~ log(g)", 'this needs numbers, but "g" has the level'),
        ("n ~ C(g, base='d')", 'none of the levels of "g"'),
        ("n ~ poly(h == 'u', 2)", "needs 3 distinct values, and has 2"),
        ("~ x", "needs a target"),
    ],
)
def test_a_formula_that_does_not_suit_the_data_is_refused(glmfeed, table, formula, message):
    assert message in glmfeed.refusal("t.csv", "--formula", formula)


def test_a_value_outside_a_function_names_its_line(glmfeed):
    (glmfeed.folder / "t.csv").write_text("y,price\n1,\n2,2\n3,0\n4,4\n")
    assert "t.csv:4" in glmfeed.refusal("t.csv", "--formula", "y ~ log(price)")


def test_other_data_than_a_table_is_refused(glmfeed):
    np.save("x.npy", np.ones((4, 2)))
    for flags in ["--formula", "y ~ x"], ["--missing", "impute"]:
        assert "named columns of a table" in glmfeed.refusal("x.npy", *flags)


def test_damaged_knots_are_refused(glmfeed, table):
    glmfeed.fit("t.csv", "--formula", "n ~ bs(x, df=4)")
    (glmfeed.folder / "bad.json").write_text(json.dumps(glmfeed.model() | {"curves": [[3, 1, 2]]}))
    assert "is damaged" in glmfeed.run("predict", "bad.json", "t.csv", code=2).stderr
