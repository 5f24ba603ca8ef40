"""Reads figures out of a model, as `Program.fit` returns it."""

import numpy as np


def bits(model):
    """The figures that two runs of one job must give exactly alike."""
    return model["coef"], model["intercept"], model["objective"], model["alpha"]


def coefficients_of(model, output=0):
    """An output's coefficients, the intercept first."""
    return np.array([model["intercept"][output], *model["coef"][output]], float)


def std_errors_of(model, output=0):
    """An output's standard errors, the intercept's first. An aliased feature has NaN."""
    return np.array([model["intercept_std_errors"][output], *model["std_errors"][output]], float)


def coefficients_by_name(model):
    return dict(zip(model["features"], model["coef"][0], strict=True))
