"""What a fit says of a LIBSVM file is about the file, and can be acted on."""

from pathlib import Path

import numpy as np
import pytest


def save(indices):
    """The target is the first column less the second, plus 3."""
    x = np.random.default_rng(0).integers(1, 9, (30, 2))
    first, second = indices
    Path("t.svm").write_text("".join(f"{a - b + 3} {first}:{a} {second}:{b}\n" for a, b in x))


def test_a_file_that_counts_from_1_fits_without_a_warning(glmfeed):
    save([1, 2])
    model = glmfeed.fit("t.svm")
    assert model["intercept"] + model["coef"][0] == pytest.approx([3, 0, 1, -1])
    assert model["aliased"] == [0] and "warning" not in model["log"]


def test_another_empty_column_is_still_named(glmfeed):
    save([1, 3])
    assert "get coefficient 0: 2\n" in glmfeed.fit("t.svm")["log"]


@pytest.mark.parametrize("flag", ["--cluster", "--weight", "--offset", "--exposure"])
def test_an_array_beside_the_file_is_refused_for_the_format(glmfeed, flag):
    save([1, 2])
    np.save("a.npy", np.arange(30) % 3 + 1)
    error = glmfeed.refusal("t.svm", flag, "a.npy")
    assert f"{flag} is for tables and arrays, and not for the LIBSVM file t.svm" in error
    assert "load_svmlight_file" in error
