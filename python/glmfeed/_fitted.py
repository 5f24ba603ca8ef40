"""What a fitted estimator shows of its model file."""

import json
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import NotFittedError

from . import _core

Floats = NDArray[np.float64]


def _frozen(values: Any) -> Floats:
    """Predictions come from the model file, so a change to an attribute would go unheeded."""
    array = np.array(values, np.float64)
    array.flags.writeable = False
    return array


class Fitted:
    """The attributes, which are absent until a model has been fitted or loaded."""

    _file: bytes
    _fields: dict[str, Any]
    _given_classes: NDArray[Any] | None  # As y had them.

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

    def _by_output(self, key: str) -> Any:
        """As in scikit-learn, a regressor of one output has no axis for outputs."""
        values = _frozen(self._key(key))
        is_single = len(values) == 1 and not (self._has_classes() or self.model_.get("spikes"))
        return values[0] if is_single else values

    @property
    def coef_(self) -> Floats:
        """Outputs by features, or for a regressor of one output only the features."""
        coef: Floats = self._by_output("coef")
        return coef

    @property
    def intercept_(self) -> Any:
        return self._by_output("intercept")

    @property
    def std_errors_(self) -> Any:
        """Shaped as `coef_`, with `std_errors=True`."""
        return self._by_output("std_errors")

    @property
    def intercept_std_errors_(self) -> Any:
        return self._by_output("intercept_std_errors")

    @property
    def n_features_in_(self) -> int:
        return len(self._inputs("feature") or self.model_["coef"][0])

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The columns of the table that the model reads."""
        return np.array(self._inputs("feature") or self._key("features"), object)

    @property
    def features_(self) -> list[str]:
        """A name for each coefficient of an output, such as `region=north`."""
        return list(self._key("features"))

    @property
    def outputs_(self) -> list[str]:
        """The targets, classes or units."""
        return list(self._key("outputs"))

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
    def n_iter_(self) -> int:
        """Passes over the data."""
        return int(self._key("passes"))

    @property
    def converged_(self) -> bool:
        return bool(self.model_.get("converged", True))

    @property
    def objective_(self) -> float:
        return float(self._key("objective"))

    @property
    def alpha_(self) -> float:
        """As fitted, or as `tune` chose it."""
        return float(self._key("alpha"))

    @property
    def l1_ratio_(self) -> float:
        return float(self._key("l1_ratio"))

    @property
    def trials_(self) -> list[dict[str, Any]]:
        """From `tune`: each setting's parameters, `fold_scores` and `score`."""
        return list(self._key("trials"))

    def _whole_file(self) -> bytes:
        return self._file if self.model_ else b""

    def summary(self) -> str:
        """The table of coefficients that `glmfeed fit` prints."""
        return _core.summary(self._whole_file())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model file, which `load` and the command line read."""
        _core.write_file(os.fsencode(path), self._whole_file())
