"""What a fitted estimator shows of its model file."""

import importlib
import json
import os
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import NotFittedError

from . import _core

Floats = NDArray[np.float64]
Value = TypeVar("Value")


def frame_of(columns: dict[str, Any]) -> Any:
    """A pandas data frame. Only these tables need pandas."""
    return importlib.import_module("pandas").DataFrame(columns)


def _attribute(key: str, convert: Callable[[Any], Value], doc: str | None = None) -> Value:
    """A property that shows one key of the model file."""
    return cast(Value, property(lambda model: convert(model._key(key)), doc=doc))


def _by_output(key: str, doc: str | None = None) -> Any:
    """As in scikit-learn, a regressor of one output has no axis for outputs."""

    def get(model: "Fitted") -> Any:
        values = np.array(model._key(key), np.float64)
        # Predictions come from the model file, so a change to an attribute would go unheeded.
        values.flags.writeable = False
        is_single = len(values) == 1 and not (model._has_classes() or model.model_.get("spikes"))
        return values[0] if is_single else values

    return property(get, doc=doc)


class Fitted:
    """The attributes, which are absent until a model has been fitted or loaded."""

    _file: bytes
    _fields: dict[str, Any]
    _given_classes: NDArray[Any] | None  # As y had them.

    coef_: Floats = _by_output("coef", "Outputs by features, or only the features.")
    intercept_ = _by_output("intercept")
    std_errors_ = _by_output("std_errors", "Shaped as `coef_`, with `std_errors=True`.")
    intercept_std_errors_ = _by_output("intercept_std_errors")
    null_deviance_ = _by_output("null_deviance", "Of the intercept with any weights and offsets.")
    features_ = _attribute("features", list[str], "A name for each coefficient, as `region=north`.")
    outputs_ = _attribute("outputs", list[str], "The targets, classes or units.")
    n_iter_ = _attribute("passes", int, "Passes over the data.")
    objective_ = _attribute("objective", float)
    alpha_ = _attribute("alpha", float, "As fitted, or as `tune` chose it.")
    l1_ratio_ = _attribute("l1_ratio", float)
    trials_ = _attribute(
        "trials", list[dict[str, Any]], "From `tune`: each setting, its `fold_scores` and `score`."
    )

    def _take(self, file: bytes, classes: NDArray[Any] | None = None) -> None:
        self._file, self._fields, self._given_classes = file, json.loads(file), classes

    def __sklearn_is_fitted__(self) -> bool:
        return "_file" in vars(self)

    @property
    def model_(self) -> dict[str, Any]:
        """Every key of the model file."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("This GLM is not fitted yet; call fit, tune or load first")
        return self._fields

    def _key(self, key: str) -> Any:
        if (value := self.model_.get(key)) is None:
            raise AttributeError(f"this model has no {key}")
        return value

    def _inputs(self, *roles: str) -> list[str]:
        return [own["name"] for own in self.model_.get("inputs") or [] if own["role"] in roles]

    def _has_classes(self) -> bool:
        return self.model_["family"] in ("binomial", "multinomial")

    def _predicts_classes(self) -> bool:
        return self._has_classes() and not self.model_.get("proportions")

    @property
    def n_features_in_(self) -> int:
        return len(self._inputs("feature") or self.model_["coef"][0])

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The columns of the table that the model reads."""
        return np.array(self._inputs("feature") or self._key("features"), object)

    def _labels(self, names: list[Any]) -> NDArray[Any]:
        given = self._given_classes
        inputs = self.model_.get("inputs") or []
        if any(own.get("levels") and own["role"] == "target" for own in inputs):
            if given is None:
                return np.array(names)
            places = {
                text: k for k, own in enumerate(given) for text in (str(own).strip(), str(own))
            }
            return given[[places[name] for name in names]]
        values = np.array(names, np.float64)
        if given is not None:
            return values.astype(given.dtype)
        return values.astype(np.int64) if np.all(values == np.round(values)) else values

    def _classes(self) -> list[NDArray[Any]]:
        """Those of each target."""
        if not self._has_classes():
            raise AttributeError(f"a {self.model_['family']} model has no classes")
        if self.model_["family"] == "multinomial":
            return [self._labels(self._key("outputs"))]
        pairs = self.model_.get("labels") or [[0, 1]] * len(self.model_["coef"])
        return [self._labels(pair) for pair in pairs]

    @property
    def classes_(self) -> Any:
        """In the order of `predict_proba`'s columns. Several targets have a list of them."""
        classes = self._classes()
        return classes[0] if len(classes) == 1 else classes

    @property
    def converged_(self) -> bool:
        return bool(self.model_.get("converged", True))

    def _whole_file(self) -> bytes:
        """The model file. Reading `model_` raises NotFittedError if there is none."""
        return self._file if self.model_ else b""

    def summary(self) -> str:
        """The table of coefficients that `glmfeed fit` prints."""
        return _core.summary(self._whole_file())

    def table(self, name: str | None = None) -> Any:
        """A table of `glmfeed export` as a pandas data frame.

        Args:
            name: "coefficients", "terms", "effects", "covariance", "curves", "diagnostics",
                "filters" or "couplings". By default the first, or for spikes the filters.
        """
        name = name or ("filters" if self.model_.get("spikes") else "coefficients")
        return frame_of(_core.table(self._whole_file(), name.encode()))

    @property
    def covariance_(self) -> Floats:
        """Of [intercept, features...], for each output, with NaN where it is not known."""
        size = len(self.model_["coef"][0]) + 1
        values = np.array(self._key("covariance"), np.float64)
        squares = np.full((len(values), size, size), np.nan)
        for first, width in self.model_["covariance_blocks"]:
            rows, columns = np.array(np.tril_indices(width)) + first
            own, values = np.split(values, [len(rows)], axis=1)
            squares[:, rows, columns] = squares[:, columns, rows] = own
        return squares[0] if len(squares) == 1 else squares

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model file, which `load` and the command line read."""
        _core.write_file(os.fsencode(path), self._whole_file())
