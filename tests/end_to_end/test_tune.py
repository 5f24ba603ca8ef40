"""A search's scores are those of separate fits, however it shares its passes."""

import numpy as np
import oracle
import pytest
import statsmodels.api as sm
from cuda_stand_in import MODULE, set_variables
from folds import blocks, deviance, deviances, held_out, save_table, scores_of
from recording import Recording, make_basis
from scipy.special import logsumexp
from scipy.stats import mannwhitneyu, nbinom

ALPHAS = [1e-4, 1e-2, 0.1, 1, 10]
BLOCKS = ["--folds", 3, "--fold-by", "block"]
GRID = [*BLOCKS, "--grid", "alpha=" + ",".join(map(str, ALPHAS))]


@pytest.mark.threads
@pytest.mark.parametrize(
    ("family", "rows", "columns", "flags"),
    [
        ("gaussian", 2000, 5, []),
        ("binomial", 2000, 5, ["--solver", "lbfgs", "--batch-rows", 170]),
        ("poisson", 45_001, 4, ["--solver", "lbfgs", "--cache", 0, "--producers", 2]),
        ("binomial", 2000, 5, ["--compute", "producer", "--producers", 2, "--batch-rows", 900]),
        ("poisson", 500, 3, ["--device", "cuda", "--batch-rows", 120]),
    ],
    ids=str,
)
def test_scores_and_refit_are_those_of_separate_fits(
    glmfeed, monkeypatch, family, rows, columns, flags
):
    set_variables(monkeypatch, MODULE)
    x, y = oracle.make_problem(family, rows, columns)
    job = [*oracle.save(x, y), "--family", family, "--device", "cpu", *flags]
    model = glmfeed.tune(*job, *GRID)
    expected = np.array([deviances(family, x, y, blocks(rows, 3), alpha) for alpha in ALPHAS])
    np.testing.assert_allclose(scores_of(model), expected, rtol=2e-6)
    assert model["alpha"] == ALPHAS[expected.mean(1).argmin()]
    assert model["passes"] == model["search"]["passes"] + len(model["history"]) < 25
    assert model["coef"] == glmfeed.fit(*job, "--alpha", model["alpha"])["coef"]


def test_a_wide_sparse_search_needs_no_hessian(glmfeed):
    random = np.random.default_rng(0)
    x = random.normal(size=(300, 40)) * (random.random((300, 40)) < 0.2)
    y = oracle.draw("binomial", x @ random.normal(size=40), random)
    data = oracle.save_libsvm(x, y)
    with open(data[0], "a") as file:
        print("1 20000:0", file=file)
    x, y = np.r_[x, np.zeros((1, 40))], np.r_[y, 1]
    for feed in ([], ["--compute", "producer", "--batch-rows", 100]):
        model = glmfeed.tune(*data, "--family", "binomial", *GRID, "--tol", 1e-12, *feed)
        expected = [deviances("binomial", x, y, blocks(301, 3), alpha) for alpha in ALPHAS]
        assert model["solver"] == "lbfgs"
        np.testing.assert_allclose(scores_of(model), expected, rtol=1e-4)


def test_random_folds_are_even_seeded_and_blind_to_batches_and_dropped_rows(glmfeed):
    # Each squared target is a power of 4, so a fold's score tells which rows it holds.
    y = 2.0 ** np.arange(20)
    x = np.zeros((20, 1))

    def members(*flags):
        model = glmfeed.tune(
            *save_table(x, y), "--no-intercept", "--alpha", 1, "--folds", 4, *flags
        )
        return model["trials"][0]["fold_scores"]

    def rows_in(score, count):
        return {row for row in range(20) if round(score * count) >> 2 * row & 1}

    folds = [rows_in(score, 5) for score in members()]
    assert sorted(map(len, folds)) == [5] * 4 and set().union(*folds) == set(range(20))
    assert members("--batch-rows", 3) == members() != members("--seed", 1)
    gone = min(folds[0])
    x[gone] = np.nan
    for flags in ([], ["--batch-rows", 7, "--producers", 1]):
        scores = members(*flags)
        assert [rows_in(scores[0], 4), *(rows_in(s, 5) for s in scores[1:])] == [
            folds[0] - {gone},
            *folds[1:],
        ]


@pytest.mark.parametrize("kind", ["words", "numbers", "array"])
def test_groups_stay_together_and_are_no_feature(glmfeed, kind):
    x, y = oracle.make_problem("poisson", 1000, 3)
    sizes = [400, 300, 150, 100, 50]
    groups = np.random.default_rng(0).permutation(np.repeat(range(5), sizes))
    if kind == "array":
        np.save("g.npy", groups)
        data = [*oracle.save(x, y), "--fold-by", "g.npy", "--compute", "producer"]
    else:
        site = [f"site {group}" for group in groups] if kind == "words" else groups * 1.5
        data = [*save_table(x, y, site=site), "--fold-by", "site"]
    model = glmfeed.tune(*data, "--family", "poisson", "--alpha", 0.01, "--folds", 3)
    folds = np.array([0, 1, 2, 2, 2])[groups]
    np.testing.assert_allclose(scores_of(model)[0], deviances("poisson", x, y, folds, 0.01), 1e-6)
    assert len(model["coef"][0]) == 3
    glmfeed.run("predict", "model.json", data[0], "-o", "means.csv")
    assert "there are 5" in glmfeed.refusal(*data, "--folds", 6, verb="tune")


def test_a_level_seen_only_in_the_held_out_rows_gets_no_help_from_them(glmfeed):
    x, y = oracle.make_problem("poisson", 600, 2)
    x = np.c_[x, np.arange(600) < 20]
    y[:20] += 30
    grid = [*BLOCKS, "--grid", "alpha=0,1e-9,1e-8,1e-7"]
    model = glmfeed.tune(*oracle.save(x, y), "--family", "poisson", *grid)
    expected = deviances("poisson", x, y, blocks(600, 3), 1e-8)[0]
    assert scores_of(model)[:, 0] == pytest.approx(expected, rel=1e-4)


def auc(y, eta):
    return mannwhitneyu(eta[y == 1], eta[y == 0]).statistic / y.sum() / (1 - y).sum()


def pseudo_r2(y, eta):
    null = np.full(len(y), np.log(y.mean() / (1 - y.mean())))
    return 1 - deviance("binomial", y, eta) / deviance("binomial", y, null)


@pytest.mark.parametrize(
    ("metric", "score", "rows"),
    [
        ("auc", auc, 1500),
        ("auc", auc, 150_000),
        ("accuracy", lambda y, eta: np.mean((eta > 0) == y), 1500),
        ("pseudo-r2", pseudo_r2, 1500),
        ("mcfadden", pseudo_r2, 1500),
    ],
)
def test_a_score_that_rises_is_maximized(glmfeed, metric, score, rows):
    x, y = oracle.make_problem("binomial", rows, 4)
    flags = ["--family", "binomial", "--metric", metric, *BLOCKS, "--grid", "alpha=1e-4,30"]
    model = glmfeed.tune(*oracle.save(x, y), *flags)
    expected = np.array(
        [
            [score(*pair) for pair in held_out("binomial", x, y, blocks(rows, 3), alpha)]
            for alpha in (1e-4, 30)
        ]
    )
    np.testing.assert_allclose(scores_of(model), expected, atol=2e-6)
    assert model["alpha"] == [1e-4, 30][expected.mean(1).argmax()]


@pytest.mark.parametrize(
    "flags",
    [
        ["--family", "poisson", "--l1-ratio", 1, "--exposure", "e", "--weight", "w"],
        ["--family", "gamma", "--l1-ratio", 0.5, "--offset", "e", "--exclude", "w"],
        ["--group-lasso", "--categorical", "w", "--no-intercept"],
        ["--family", "multinomial", "--l1-ratio", 1],
    ],
    ids=str,
)
def test_the_path_starts_at_the_smallest_alpha_that_zeroes_everything(glmfeed, flags):
    x, y = oracle.make_problem("poisson", 800, 3)
    random = np.random.default_rng(1)
    data = save_table(
        x, y.clip(0, 3) + 1, e=random.uniform(1, 3, 800), w=random.integers(1, 4, 800)
    )
    trials = glmfeed.tune(*data, *flags)["trials"]
    alphas = [trial["alpha"] for trial in trials]
    assert len(alphas) == 20 and alphas == sorted(alphas, reverse=True)
    assert trials[0]["nonzero"] == 0 < trials[-1]["nonzero"]
    assert not np.any(glmfeed.fit(*data, *flags, "--alpha", alphas[0])["coef"])
    assert np.any(glmfeed.fit(*data, *flags, "--alpha", alphas[0] * 0.999)["coef"])


def test_one_se_takes_the_largest_alpha_within_a_standard_error(glmfeed):
    data = oracle.save(*oracle.make_problem("gaussian", 300, 8))
    model = glmfeed.tune(*data, "--l1-ratio", 1, "--pick", "one-se")
    scores = scores_of(model)
    best = scores.mean(1).argmin()
    near = scores.mean(1) <= scores[best].mean() + scores[best].std(ddof=1) / np.sqrt(5)
    assert (
        model["alpha"] == model["trials"][near.argmax()]["alpha"] > model["trials"][best]["alpha"]
    )


def test_classes_are_scored_together(glmfeed):
    x, y = oracle.make_problem("poisson", 900, 3)
    x, y = sm.add_constant(x.astype(float)), y.clip(0, 2).astype(int)
    model = glmfeed.tune(
        *oracle.save(x[:, 1:], y), "--family", "multinomial", "--alpha", 0, *BLOCKS
    )
    eta = np.c_[np.zeros(300), x[:300] @ sm.MNLogit(y[300:], x[300:]).fit(disp=0).params]
    expected = 2 * np.mean(logsumexp(eta, 1) - eta[range(300), y[:300]])
    assert scores_of(model)[0, 0] == pytest.approx(expected, rel=1e-6)


def test_thetas_are_compared_by_likelihood_and_a_deviance_is_at_one_power(glmfeed):
    random = np.random.default_rng(0)
    x = sm.add_constant(random.normal(size=(3000, 2)))
    y = random.negative_binomial(2, 2 / (2 + np.exp(x @ [1, 0.3, -0.2])))
    data = [*oracle.save(x[:, 1:], y), *BLOCKS]

    def first_fold(family):
        return sm.GLM(y[1000:], x[1000:], family).fit(tol=1e-12).predict(x[:1000])

    model = glmfeed.tune(*data, "--family", "negative-binomial", "--grid", "theta=0.2,2,20")
    mean = first_fold(sm.families.NegativeBinomial(alpha=0.5))
    assert model["theta"] == 2
    assert scores_of(model)[1, 0] == pytest.approx(
        -nbinom.logpmf(y[:1000], 2, 2 / (2 + mean)).mean()
    )
    estimated = glmfeed.tune(*data, "--family", "negative-binomial", "--grid", "alpha=0,1")
    assert scores_of(estimated)[0] == pytest.approx(scores_of(model)[1], rel=2e-3)

    powers = ["--family", "tweedie", "--grid", "power=1.2,1.5,1.8,2,0.5"]
    model = glmfeed.tune(*data, *powers, "--metric", "deviance")
    mean = first_fold(sm.families.Tweedie(var_power=1.8))
    expected = sm.families.Tweedie(var_power=1.5).deviance(y[:1000], mean) / 1000
    assert model["trials"][2]["fold_scores"][0] == pytest.approx(expected)
    assert [trial["status"] for trial in model["trials"]] == ["done"] * 3 + ["failed"] * 2
    assert "y.npy" in model["trials"][3]["reason"] and "--power" in model["trials"][4]["reason"]


def test_histories_are_scored_on_the_same_bins_and_units_choose_for_themselves(glmfeed):
    recording = Recording.simulate(seconds=10)
    data = [recording.save(), "--spikes", "--bin", "2ms", "--basis", "raised-cosine-log:3"]
    model = glmfeed.tune(*data, "--alpha", 1e-3, "--folds", 3, "--grid", "history=8ms,20ms")
    for trial, lags in zip(model["trials"], (4, 10), strict=True):
        x, y, _ = recording.design(0.002, make_basis("raised-cosine-log:3", lags), lead=10)
        each = [deviances("poisson", x, y[:, k], blocks(len(y), 3), 1e-3) for k in range(3)]
        assert trial["history"] == lags * 0.002
        np.testing.assert_allclose(trial["fold_scores"], np.sum(each, 0), rtol=1e-4)

    model = glmfeed.tune(*data, "--history", "20ms", *GRID, "--per-unit", "--tol", 1e-10)
    for k, alpha in enumerate(model["output_alphas"]):
        means = [np.mean(deviances("poisson", x, y[:, k], blocks(len(y), 3), a)) for a in ALPHAS]
        assert alpha == ALPHAS[np.argmin(means)]
        assert oracle.violation(model | {"alpha": alpha}, x, y[:, k], k) < 1e-2
    assert len(set(model["output_alphas"])) > 1
    random = glmfeed.tune(*data, "--history", "20ms", *GRID, "--fold-by", "random")
    assert scores_of(random).mean(1) == pytest.approx(scores_of(model).mean(1), rel=0.02)


@pytest.mark.threads
@pytest.mark.parametrize(
    "flags",
    [
        ["--solver", "sgd"],
        ["--solver", "svrg"],
        ["--solver", "hogwild"],
        ["--solver", "sgd", "--compute", "producer", "--staleness", 1, "--minibatch", 100],
    ],
    ids=str,
)
def test_stochastic_trials_train_on_the_other_folds(glmfeed, flags):
    random = np.random.default_rng(0)
    x = random.normal(size=(3000, 3))
    y = x @ [1, 0, -1] + np.repeat([0, 0, 3], 1000) + random.normal(size=3000)
    model = glmfeed.tune(*oracle.save(x, y), *BLOCKS, "--grid", "alpha=1e-3,1", *flags)
    expected = [deviances("gaussian", x, y, blocks(3000, 3), alpha) for alpha in (1e-3, 1)]
    np.testing.assert_allclose(scores_of(model), expected, rtol=0.05)
    if flags == ["--solver", "sgd"]:
        assert model["search"]["passes"] <= 23
