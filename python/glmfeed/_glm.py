"""The scikit-learn estimator."""

import json
import os
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from . import _core
from ._data import is_sparse, labels_of, on_host
from ._errors import InputError, RunError, warn
from ._fields import is_on, values_of
from ._frames import (
    declared_levels,
    is_frame,
    is_spike_group,
    ordered_classes,
)
from ._parameters import classifies, is_gaussian
from ._predictor import Predictor, checked_features, given_flags
from ._progress import Progress
from ._request import Request, is_name, is_path, session_of

_COLUMNS = ("formula", "target", "features", "exclude", "categorical")
# The parameters that bear on a trial's fit, whatever the data.
_SETTINGS = (
    *("link", "power", "theta", "alpha", "l1_ratio", "group_lasso", "fit_intercept"),
    *("no_intercept", "keep_all_levels", "bin", "history", "basis", "solver", "tol", "seed"),
    *("max_passes", "step", "momentum", "minibatch", "schedule", "shift", "staleness"),
    *("top_k", "random_k", "standardize", "penalty_factor", "bounds"),
)
_COUNTS = ("max_passes", "minibatch", "staleness", "top_k", "random_k")


def _with_lists_as_grid(flags: dict[str, Any]) -> dict[str, Any]:
    """Spells alpha=[...] as grid={"alpha": [...]}."""
    searchable = ("alpha", "l1_ratio", "power", "theta")
    names = [name for name in searchable if np.ndim(flags.get(name, 0))]
    grid = flags.get("grid") or {}
    if not names or not isinstance(grid, dict):
        return flags
    return flags | dict.fromkeys(names) | {"grid": grid | {name: flags[name] for name in names}}


def _are_shares(values: NDArray[Any]) -> bool:
    """Whether all finite values are from 0 to 1."""
    return not np.isfinite(values[(values < 0) | (values > 1)]).any()


def _output_penalties_in(file: dict[str, Any]) -> dict[str, tuple[float, float]] | None:
    if not file.get("output_alphas"):
        return None
    penalties = list(zip(file["output_alphas"], file["output_l1_ratios"], strict=True))
    names = file.get("outputs") or range(len(penalties))
    return dict(zip(map(str, names), penalties, strict=True))


def _parameters_in(file: dict[str, Any]) -> dict[str, Any]:
    """The family, penalty and design of a model file."""
    names = (
        *("family", "link", "power", "theta", "alpha", "l1_ratio", "group_lasso"),
        *("fit_intercept", "keep_all_levels", "na_values", "formula", "standardize"),
    )
    parameters = {name: file[name] for name in names if file.get(name) is not None}
    if factors := file.get("penalty_factor"):
        parameters["penalty_factor"] = {own["name"]: own["factor"] for own in factors}
    if bounds := file.get("bounds"):
        parameters["bounds"] = {own["name"]: (own["low"], own["high"]) for own in bounds}
    if file.get("imputes"):
        parameters["missing"] = "impute"
    if file.get("theta_estimated"):
        del parameters["theta"]
    if spikes := file.get("spikes"):
        parameters |= {name: spikes.get(name) for name in ("bin", "history", "basis")}
        parameters["history"] = parameters["history"] or 0
    return parameters | {"output_penalties": _output_penalties_in(file)}


def _chosen_in(file: dict[str, Any]) -> dict[str, Any]:
    """The values that a search chose."""
    trial = next(own for own in file["trials"] if own["number"] == file["search"]["chosen"])
    names = ("alpha", "l1_ratio", *file["search"]["parameters"])
    chosen = {name: int(trial[name]) if name in _COUNTS else trial[name] for name in names}
    return chosen | {"output_penalties": _output_penalties_in(file)}


@dataclass(eq=False, repr=False)
class GLM(Predictor):
    """A generalized linear model, fitted to its exact optimum.

    It is a classifier for the binomial and multinomial families, and else a regressor. Each
    parameter is the flag of `glmfeed fit` that has its name, and None leaves that at its default.

        GLM(family="poisson", alpha=1e-3).fit(x, y)
        GLM(family="poisson").fit("claims/*.csv", target="n", producers=4)
        GLM(family="poisson", formula="n ~ region * log(age)").fit(frame)
        GLM(bin="1ms", history="50ms", alpha=1e-6).fit(spike_group)
    """

    def _flags(self, parameters: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        """`parameters` stand in for the estimator's own, and `given` override both."""
        if "family" in given:
            raise TypeError("the family settles the kind of estimator, so give it to GLM itself")
        flags = {own.name: getattr(self, own.name) for own in fields(self)} | parameters
        if np.ndim(flags["alpha"]) == 0 and flags["alpha"] == 0:  # So that tune may search it.
            del flags["alpha"]
        del flags["unseen"]  # Only predictions take it.
        flags |= given
        if not is_on("fit_intercept", flags.pop("fit_intercept")):
            flags["no_intercept"] = True
        return flags

    def _checked_targets(self, y: Any) -> tuple[Any, NDArray[Any] | None]:
        """Also gives its classes if they are words, and else an empty array of their type."""
        if y is None or is_name(y):
            return y, None
        y = y.toarray() if is_sparse(y) else on_host(y)
        values = np.asanyarray(y)
        if values.shape[1:] == (1,) and not (is_gaussian(self) or is_frame(y)):
            y = values = column_or_1d(values, warn=True)
        if not classifies(self):
            return y, None
        if ordered := ordered_classes(y):
            return y, ordered[1]
        labels = labels_of(y, "y")
        if labels.levels is not None or self.family != "binomial" or not _are_shares(labels.values):
            known = labels.values[np.isfinite(labels.values)]
            count = len(np.unique(known) if labels.levels is None else labels.levels)
            if count > 2 and labels.levels is None:
                check_classification_targets(known)
            if count > 2 and self.family == "binomial" and values.ndim == 1:
                raise InputError(
                    f"Only binary classification is supported by the binomial family, but y has "
                    f'{count} classes; give family="multinomial"'
                )
        if labels.levels:
            return y, np.array(labels.levels, values.dtype)
        return y, labels.values[:0].copy()

    def _train(
        self, command: str, x: Any, y: Any, sample_weight: Any, flags: dict[str, Any]
    ) -> Self:
        if command == "tune":
            flags = _with_lists_as_grid(flags)
        names_columns = isinstance(y, str) or any(flags[name] is not None for name in _COLUMNS)
        names_columns = names_columns or (flags["cluster"] is not None and is_frame(x))
        x = checked_features(x, flags["missing"], names_columns)
        if np.isscalar(sample_weight) and not isinstance(sample_weight, str):
            sample_weight = np.broadcast_to(sample_weight, np.shape(y)[:1])
        if sample_weight is not None:
            flags["weight"] = sample_weight
        has_own_target = is_path(x) or is_spike_group(x) or flags.get("spikes") or flags["bin"]
        names_target = flags["target"] or flags["formula"] or "labels" in flags
        if y is None and not (has_own_target or names_target):
            raise InputError("GLM requires y to be passed, but the target y is None")
        y, classes = self._checked_targets(y)
        shards = values_of(flags.pop("merge", None) or []) if command == "tune" else []
        if flags.get("shard") is not None and flags.get("output") is None:
            raise InputError("a shard needs output=, a .json file for its trials")
        request = Request(x, y, flags | ({"merge": True} if shards else {}))
        train = request.session.tune if command == "tune" else request.session.fit
        with request.progress:
            file, report, failure = train(request.fields(command, *shards))
        if not file and failure:  # No trial had an optimum.
            raise RunError(failure)
        if not file:  # A shard has no model.
            return self
        self._take(file, classes)
        self._declared = declared_levels(x) if is_frame(x) else {}
        self.report_: dict[str, Any] = json.loads(report)
        if failure:
            warn(failure, ConvergenceWarning)
        return self

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        exposure: Any = None,
        offset: Any = None,
        **flags: Any,
    ) -> Self:
        """Fits the model, and warns if it finds no optimum.

        Args:
            X: An array, a SciPy sparse matrix, a data frame, a pynapple `TsGroup`, or one or more
                paths, globs or URLs. An array in C order or a CSR matrix is not copied, and
                an array on a GPU is fitted there.
            y: The targets, or the name of their column.
            exposure, offset: Values or a column's name. scikit-learn can route them.
            flags: Any of `glmfeed fit`, which override the parameters. `cluster`, `intervals`,
                `covariates` and `mask` may be data too, and `validation` (X, y).
        """
        flags |= given_flags(exposure=exposure, offset=offset)
        tuned = self._tuned()
        if flags.keys() & {"alpha", "l1_ratio"}:
            tuned.pop("output_penalties", None)
        return self._train("fit", X, y, sample_weight, self._flags(tuned, flags))

    def tune(self, X: Any, y: Any = None, sample_weight: Any = None, **flags: Any) -> Self:
        """Cross-validates settings in shared passes, and fits the best.

        No parameter changes, so a further `tune` searches anew. But a `clone` has the chosen
        settings as its parameters, and `fit` keeps to them too, apart from any that are set since.

        Args:
            flags: As for `fit`, and any of `glmfeed tune`. `grid` may be a dict of lists, `fold_by`
                an array of groups, and `merge` lists the `output` files of each `shard`.
        """
        self._train("tune", X, y, sample_weight, self._flags({"output_penalties": None}, flags))
        if flags.get("shard") is None:
            given = {name: flags[name] for name in _SETTINGS if name in flags}
            of_shards = _parameters_in(self.model_) if flags.get("merge") else {}
            self._chosen = given | of_shards | _chosen_in(self.model_)
        return self

    def report(self, path: str | os.PathLike[str]) -> None:
        """Draws the model as one HTML page."""
        _core.write_file(os.fsencode(path), _core.html(self._whole_file()))

    def export(self, path: str | os.PathLike[str], table: str | None = None) -> None:
        """Writes a `table` as .csv or .parquet, or an .npz for `nemos.load_model`."""
        name = (table or "").encode()
        session_of({}, Progress()).export(self._whole_file(), os.fsencode(path), name)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Reads a model file. Its family, penalty and spike design become the parameters."""
        model = cls()
        model._take(_core.read_model(os.fsencode(path)))
        model.set_params(**_parameters_in(model.model_))
        return model


def load(path: str | os.PathLike[str]) -> GLM:
    """Reads a model file of `GLM.save` or of the command line."""
    return GLM.load(path)


def tune(X: Any, y: Any = None, sample_weight: Any = None, **flags: Any) -> GLM:
    """`GLM.tune` in one call: those `flags` that are parameters of `GLM` go to it."""
    parameters = {
        own.name: flags.pop(own.name)
        for own in fields(GLM)
        if own.name in flags
        and not (
            own.name in ("weight", "offset", "exposure", "cluster") and not is_path(flags[own.name])
        )
    }
    return GLM(**parameters).tune(X, y, sample_weight, **flags)
