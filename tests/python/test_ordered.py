"""Frames in memory keep the order that a column declares, and initials that collide."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from glmfeed import GLM, InputError

SIZES = ["small", "medium", "large"]
X = np.array([[0.0], [1.0]] * 4)


def as_pandas(values, order):
    return pd.DataFrame({"g": pd.Categorical(values, order, ordered=True)})


def as_arrow(values, order):
    return pa.table(as_pandas(values, order))


def as_polars(values, order):
    import polars

    return polars.DataFrame({"g": polars.Series(values, dtype=polars.Enum(order))})


@pytest.mark.parametrize(
    "frame_of", [as_pandas, as_arrow, pytest.param(as_polars, marks=pytest.mark.peers)]
)
def test_an_ordered_feature_keeps_its_base_level(frame_of):
    model = GLM().fit(frame_of(SIZES[::-1], ["unused", *SIZES]), [7, 3, 1])
    assert model.features_ == ["g=medium", "g=large"] and model.coef_ == pytest.approx([2, 6])
    assert model.predict(pd.DataFrame({"g": SIZES})) == pytest.approx([1, 3, 7])


def test_an_unordered_categorical_is_sorted():
    model = GLM().fit(pd.DataFrame({"g": pd.Categorical(SIZES, SIZES)}), [1, 3, 7])
    assert model.features_ == ["g=medium", "g=small"]


@pytest.mark.parametrize("x", [X, pd.DataFrame({"x": X[:, 0]})])
@pytest.mark.parametrize(
    ("frame_of", "order"),
    [
        (as_pandas, ["well", "ill"]),
        (as_arrow, ["well", "ill"]),
        pytest.param(as_polars, ["well", "ill"], marks=pytest.mark.peers),
        (as_pandas, [1, 0]),
        (as_arrow, [7.0, 2.0]),
        (as_pandas, [True, False]),
    ],
)
def test_the_last_class_of_an_ordered_target_is_the_positive_one(x, frame_of, order):
    y = frame_of([order[0]] * 2 + [order[1]] * 6, order)["g"]
    model = GLM("binomial").fit(x, y)
    assert list(model.classes_) == order and model.intercept_ == pytest.approx(np.log(3))
    assert list(model.predict(x)) == [order[1]] * 8
    assert model.score(x, y) == 0.75


def test_an_ordered_target_keeps_the_order_of_its_classes():
    table = as_pandas(np.repeat(SIZES, [2, 2, 4]), SIZES).assign(x=X)
    for x, y in (table, "g"), (X, table.g.array), (table[["x"]], table[["g"]]):
        model = GLM("multinomial").fit(x, y)
        assert list(model.classes_) == SIZES
        assert model.predict_proba(x)[0] == pytest.approx([0.25, 0.25, 0.5], abs=1e-6)


def test_a_regression_takes_an_ordered_target_as_its_numbers():
    y = as_pandas([2, 5] * 4, [5, 2]).g
    assert GLM().fit(X, y).coef_ == pytest.approx([3])


def test_validation_rows_take_the_order_of_the_training_rows():
    words = ["well"] * 2 + ["ill"] * 6
    y = as_pandas(words, ["well", "ill"]).g
    plain, ordered = (
        GLM("binomial", solver="sgd").fit(X, y, validation=(X, held)) for held in (words, y)
    )
    losses = [[own["validation_loss"] for own in fit.model_["history"]] for fit in (plain, ordered)]
    assert losses[0] == losses[1] and min(losses[0]) < np.log(2) * 2


def test_chunks_that_declare_different_orders_are_refused():
    table = pa.concat_tables([as_arrow(SIZES, SIZES), as_arrow(SIZES, SIZES[::-1])])
    with pytest.raises(InputError, match="different orders"):
        GLM().fit(table, range(6))


def test_initials_that_collide_are_levels():
    table = pd.DataFrame({"g": list("FNT") * 2})
    assert GLM().fit(table, [0, 1, 5] * 2).coef_ == pytest.approx([1, 5])
    assert list(GLM("multinomial").fit(X[:6], table.g).classes_) == list("FNT")
