"""Data frames, against the same data in CSV files."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow
import pytest
from glmfeed import GLM, InputError, RunWarning, load, stream
from sklearn.model_selection import cross_val_score


@pytest.fixture
def claims():
    random, rows = np.random.default_rng(0), 2000
    frame = pd.DataFrame(
        {
            "age": random.integers(18, 80, rows),
            "region": random.choice(["south", "north", "east"], rows),
            "power": random.normal(size=rows),
            "urban": random.random(rows) < 0.5,
            "years": random.uniform(0.2, 1, rows),
        }
    )
    rate = np.exp(frame.age / 50 + (frame.region == "north") - frame.urban)
    return frame.assign(n=random.poisson(frame.years * rate))


FORMS = {
    "pandas": lambda frame: frame,
    "categories": lambda frame: frame.astype({"region": "category"}),
    "objects": lambda frame: frame.astype(object),
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow-backed": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "decimals": lambda frame: frame.assign(power=frame.power.map(Decimal)),
    "arrow": pyarrow.Table.from_pandas,
}


def as_polars(frame):
    import polars

    return polars.from_pandas(frame)


@pytest.mark.parametrize("form", [*FORMS, pytest.param("polars", marks=pytest.mark.peers)])
def test_a_frame_gives_the_model_of_its_csv_file(glmfeed, claims, form):
    claims.loc[5, "region"], claims.loc[9, "age"] = None, None
    claims.to_csv("claims.csv", index=False)
    theirs = glmfeed.fit(
        "claims.csv", "--target", "n", "--exposure", "years", "--family", "poisson"
    )
    with pytest.warns(RunWarning, match="2 of 2000 rows"):
        ours = GLM("poisson").fit(FORMS.get(form, as_polars)(claims), target="n", exposure="years")
    assert ours.features_ == theirs["features"]
    assert list(ours.feature_names_in_) == ["age", "region", "power", "urban"]
    np.testing.assert_allclose(ours.coef_, theirs["coef"][0], atol=1e-9)
    np.testing.assert_allclose(
        load("model.json").predict(FORMS.get(form, as_polars)(claims)),
        ours.predict("claims.csv"),
        1e-8,
    )


def test_targets_and_exposures_may_come_apart(claims):
    whole = GLM("poisson", exposure="years").fit(claims, "n")
    x = claims.drop(columns=["n", "years"])
    apart = GLM("poisson").fit(x, claims.n, exposure=claims.years)
    assert apart.coef_.tolist() == whole.coef_.tolist() and apart.outputs_ == ["n"]
    assert (apart.predict(x[x.columns[::-1]], exposure=claims.years) == whole.predict(claims)).all()
    assert apart.score(x, claims.n.to_numpy(), exposure=claims.years) == whole.score(claims)
    assert min(cross_val_score(whole, claims.drop(columns="n"), claims.n)) > 0.3
    assert GLM().fit(x, claims[["n", "years"]]).predict(x).shape == (len(x), 2)


@pytest.mark.parametrize("names", [{}, {"south": "10", "north": "9", "east": "1"}])
def test_a_column_of_words_is_the_classes(claims, names):
    x, y = claims.drop(columns="region"), claims.region.replace(names)
    model = GLM("multinomial").fit(x, y)
    assert sorted(model.classes_) == sorted(set(y))
    assert model.score(x, y) == pytest.approx(np.mean(model.predict(x) == y))
    assert model.score(x, y) > 0.4
    assert (GLM("multinomial").fit(x.to_numpy(float), y).predict(x) == model.predict(x)).all()


@pytest.mark.parametrize(
    "words", [("0", "1"), ("false", "true"), ("10", "9"), ("01", "02"), (" <=50K", " >50K")]
)
def test_classes_come_back_as_they_were_spelled(claims, words):
    x, y = claims[["age", "n"]], pd.Series(np.array(words)[claims.urban.astype(int)])
    model = GLM("binomial").fit(x, y)
    assert tuple(model.classes_) == words
    assert model.coef_.tolist() == GLM("binomial").fit(x, claims.urban).coef_.tolist()
    assert model.score(x, y) == pytest.approx(np.mean(model.predict(x) == y))


def test_odd_frames_give_the_model_of_a_plain_one(claims):
    x, y = claims[["age", "region", "power"]], claims.n
    plain = GLM().fit(x, y).predict(x)
    for odd in (
        x.set_axis(["age ", " region", "Power"], axis=1),
        x.set_axis([0, 1, 2], axis=1),
        pyarrow.Table.from_pandas(x.set_axis(x.index[::-1].to_numpy())),
    ):
        assert (GLM().fit(odd, y).predict(odd) == plain).all()


def test_a_score_matches_targets_by_name_and_ignores_other_columns(claims):
    x = claims[["age", "region", "power"]]
    several = GLM().fit(x, claims[["n", "years"]], sample_weight=claims.age)
    assert several.score(x.assign(weight=claims.n), claims[["years", "n"]]) == several.score(
        x, claims[["n", "years"]]
    )


def test_a_frame_without_rows_has_no_predictions(claims):
    x = claims[["age", "region", "power"]]
    assert GLM("binomial").fit(x, claims.urban.astype("boolean")).predict(x[:0]).shape == (0,)


def test_a_model_that_refuses_missing_values_refuses_to_predict_them(claims):
    x, y = claims[["age", "region", "power"]], claims.n
    with pytest.raises(InputError, match="row 0 has a missing value"):
        GLM(missing="error").fit(x, y).predict(x.assign(age=np.nan))


def test_a_column_that_cannot_be_read_matters_only_if_it_is_used(claims):
    claims["day"] = pd.date_range("2020", periods=len(claims))
    with pytest.raises(InputError, match=r'"day" holds Datetime.*exclude'):
        GLM().fit(claims, "n")
    model = GLM(exclude="day").fit(claims, "n")
    assert model.predict(claims).mean() == pytest.approx(claims.n.mean())
    with pytest.raises(InputError, match='"west" was not seen'):
        model.predict(claims.assign(region="west"))


def test_a_table_streams_as_numbers_and_codes(claims):
    batches = stream(claims, "n", batch_rows=1500)
    assert batches.features == ["age", "power", "urban", "years"]
    first = next(batches)
    assert (first["y"] == claims.n[:1500]).all() and (first["x"][:, 1] == claims.power[:1500]).all()
    assert (np.array(batches.levels["region"])[first["k"][:, 0]] == claims.region[:1500]).all()


def test_marks_of_missing_values_hold_for_all_columns():
    frame = pd.DataFrame({"x": [1, 2, 3, -9999], "y": [2.0, 4, 6, 1]})
    with pytest.warns(UserWarning, match="1 of 4 rows"):
        assert GLM(na_values=[-9999]).fit(frame, "y").coef_ == pytest.approx([2])
    for marks, cause in [({"x": [-9999]}, "dict"), (["no, answer"], "comma")]:
        with pytest.raises(InputError, match=cause):
            GLM(na_values=marks).fit(frame, "y")


def test_a_name_with_a_comma_is_one_column_in_a_list_and_in_a_frame():
    random = np.random.default_rng(0)
    zone, y = random.integers(0, 3, 200), random.normal(size=200)
    means = pd.Series(y).groupby(zone).transform("mean").to_numpy()
    numbers = pd.DataFrame({"zone, new": zone, "other": random.normal(size=200)})
    named = GLM().fit(numbers, y, features=["zone, new"], categorical=["zone, new"])
    assert named.predict(numbers) == pytest.approx(means)
    declared = numbers[["zone, new"]].astype("category")
    assert GLM().fit(declared, pd.Series(y, name="y, net")).predict(declared) == pytest.approx(
        means
    )
