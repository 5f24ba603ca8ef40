"""Messages name fields and their values as a Python user writes them."""

import numpy as np
import pytest
from glmfeed import GLM, InputError, serve
from oracle import make_problem
from sklearn.exceptions import ConvergenceWarning

X, Y = make_problem("poisson", 300, 3)
SPIKES = {"bin": "1ms", "history": "5ms"}


def refusal(call, *arguments, **flags):
    with pytest.raises(InputError) as caught:
        call(*arguments, **flags)
    return str(caught.value)


@pytest.mark.parametrize(
    ("flags", "start"),
    [
        ({"output": "absent/m.json"}, 'output="absent/m.json": cannot be written'),
        ({"checkpoint": "absent/[a"}, 'checkpoint="absent/[a": cannot be written'),
        ({"step": 0.1}, 'step needs solver="sgd", "svrg" or "hogwild"'),
        ({"solver": "svrg", "shift": 9}, 'shift needs schedule="sqrt" or "paper"'),
        ({"link": "a]]"}, 'link="a]]": the value must be'),
    ],
)
def test_a_refusal_quotes_values(glmfeed, flags, start):
    assert refusal(GLM().fit, X, Y, **flags).startswith(start)


def test_addresses_and_bases_are_keywords(glmfeed):
    (glmfeed.folder / "s.csv").write_text("time,unit\n0.1,1\n0.2,1\n")
    assert refusal(serve, print, 1, "x").startswith('connect="x": an address is')
    assert refusal(GLM().fit, "s.csv", listen="x").startswith('listen="x": an address is')
    assert refusal(GLM(**SPIKES, basis="x").fit, "s.csv").startswith('basis="x": the value must')


def test_axes_have_underscores():
    assert "one of alpha, l1_ratio, power" in refusal(GLM().tune, X, Y, grid={"x": [1]})
    assert "names l1_ratio twice" in refusal(GLM().tune, X, Y, grid=["l1_ratio=0", "l1_ratio=1"])
    assert "alpha and l1_ratio" in refusal(GLM().tune, X, Y, per_unit=True, prune=True)


def test_a_file_that_is_no_search_is_refused_without_the_parsers_words(glmfeed):
    (glmfeed.folder / "state").write_text("notes")
    assert refusal(GLM().tune, X, Y, checkpoint="state") == (
        'checkpoint="state": this is no usable search file; remove it to start anew'
    )


def test_the_intercept_has_scikit_learns_name(glmfeed):
    flags = {"checkpoint": "state", "max_passes": 1}
    with pytest.warns(ConvergenceWarning):
        GLM("poisson").fit(X, Y, **flags)
    assert "fit_intercept differs" in refusal(
        GLM("poisson", fit_intercept=False).fit, X, Y, **flags
    )


def test_a_column_named_like_a_mention_keeps_its_name(glmfeed):
    np.savetxt("t.csv", np.c_[X[:, 0], Y], delimiter=",", header="x,y", comments="")
    assert '"[[alpha]]"' in refusal(GLM().fit, "t.csv", "[[alpha]]")
