"""The scikit-learn estimator."""

import json
import os
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import ClassifierTags, RegressorTags, check_array, column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from . import _core
from ._data import Dense, is_sparse, labels_of
from ._errors import InputError, RunError, warn
from ._fitted import Fitted, Floats
from ._flags import values_of
from ._frames import is_frame, is_spike_group
from ._request import Request, is_path, memory_file

Names = str | list[str] | None
Amount = str | float | None  # Such as "5ms" or "8MiB", or a number of seconds or bytes.

# The parameters that also bear on reading new rows.
_FEED = ("producers", "threads", "device", "batch_rows", "batch_bytes", "prefetch", "quiet")


def _checked(x: Any) -> Any:
    """An array or a sparse matrix by scikit-learn's rules, and any other data as it is."""
    if is_path(x) or is_spike_group(x) or np.ma.isMaskedArray(x):
        return x
    if is_frame(x) and not all(
        isinstance(name, int) for name in getattr(x, "column_names", x.columns)
    ):
        return x
    return check_array(x, accept_sparse="csr", ensure_all_finite=False, allow_nd=True)


def _classifies(model: "GLM") -> bool:
    return model.family in ("binomial", "multinomial")


@dataclass(eq=False, repr=False)
class GLM(Fitted, BaseEstimator):  # type: ignore[misc]
    """A generalized linear model, fitted to its exact optimum.

    It is a classifier for the binomial and multinomial families, and else a regressor. Each
    parameter is the flag of `glmfeed fit` that has its name, and None leaves that at its default.

        GLM(family="poisson", alpha=1e-3).fit(x, y)
        GLM(family="poisson").fit("claims/*.csv", target="n", producers=4)
        GLM(bin="1ms", history="50ms", alpha=1e-6).fit(spike_group)
    """

    family: str | None = None
    _: KW_ONLY
    link: str | None = None
    power: float | None = None
    theta: float | None = None
    alpha: float = 0.0
    l1_ratio: float | None = None
    group_lasso: bool = False
    fit_intercept: bool = True
    no_intercept: bool = False
    std_errors: bool = False
    robust: bool = False
    solver: str | None = None
    tol: float | None = None
    max_passes: int | None = None
    seed: int | None = None
    step: float | None = None
    momentum: float | None = None
    minibatch: int | None = None
    target: Names = None
    features: Names = None
    exclude: Names = None
    categorical: Names = None
    keep_all_levels: bool = False
    weight: str | None = None
    offset: str | None = None
    exposure: str | None = None
    missing: str | None = None
    bin: Amount = None
    history: Amount = None
    basis: str | None = None
    device: str | None = None
    threads: int | None = None
    producers: int | None = None
    prefetch: int | None = None
    batch_rows: int | None = None
    batch_bytes: Amount = None
    cache: Amount = None
    quiet: bool = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing != "error"
        tags.target_tags.required = True
        if _classifies(self):
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags(multi_class=self.family == "multinomial")
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
            tags.target_tags.multi_output = True
            tags.target_tags.positive_only = self.family not in (None, "gaussian")
        return tags

    def _flags(self, given: dict[str, Any]) -> dict[str, Any]:
        flags = {own.name: getattr(self, own.name) for own in fields(self)}
        if np.ndim(flags["alpha"]) == 0 and flags["alpha"] == 0:  # So that tune may search it.
            del flags["alpha"]
        flags |= given
        if not flags.pop("fit_intercept"):
            flags["no_intercept"] = True
        return flags

    def _checked_targets(self, y: Any) -> tuple[Any, np.dtype[Any] | None]:
        """Also gives the type of its classes, if it has any."""
        if y is None or isinstance(y, str | os.PathLike) or not _classifies(self):
            return y.toarray() if is_sparse(y) else y, None
        values = np.asarray(y)
        if values.ndim == 2 and values.shape[1] == 1:
            y = values = column_or_1d(values, warn=True)
        labels = labels_of(values, "y")
        known = labels.values[np.isfinite(labels.values)]
        are_shares = labels.levels is None and bool(np.all((known >= 0) & (known <= 1)))
        if not (are_shares and self.family == "binomial"):
            count = len(np.unique(known) if labels.levels is None else labels.levels)
            if count > 2 and labels.levels is None:
                check_classification_targets(known)
            if count > 2 and self.family == "binomial" and values.ndim == 1:
                raise InputError(
                    f"Only binary classification is supported by the binomial family, but y has "
                    f'{count} classes; give family="multinomial"'
                )
        return y, values.dtype if labels.levels else labels.values.dtype

    def _train(
        self, command: str, x: Any, y: Any, sample_weight: Any, given: dict[str, Any]
    ) -> Self:
        if "family" in given:
            raise TypeError("the family settles the kind of estimator, so give it to GLM itself")
        flags, x = self._flags(given), _checked(x)
        if sample_weight is not None:
            flags["weight"] = (
                np.broadcast_to(sample_weight, np.shape(y)[:1])
                if np.isscalar(sample_weight) and not isinstance(sample_weight, str)
                else sample_weight
            )
        has_own_target = is_path(x) or is_spike_group(x) or flags.get("spikes")
        if y is None and not (has_own_target or flags["target"] or "labels" in flags):
            raise InputError("GLM requires y to be passed, but the target y is None")
        y, label_type = self._checked_targets(y)
        shards = values_of(flags.pop("merge", None) or []) if command == "tune" else []
        output = flags.pop("output", None)
        if flags.get("shard") is not None and output is None:
            raise InputError("a shard needs output=, a .json file for its trials")
        request = Request(x, y, flags | ({"merge": True} if shards else {}))
        with memory_file() as (file, path):
            progress = request.run(command, *shards, output=output or path)
            if not progress.output:  # No trial had an optimum.
                raise RunError(progress.error)
            if flags.get("shard") is not None:
                return self
            file.seek(0)
            self._take(
                file.read() if output is None else _core.read_model(os.fsencode(output)), label_type
            )
        self.report_: dict[str, Any] = json.loads(progress.output)
        if progress.error:
            warn(progress.error, ConvergenceWarning)
        return self

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, **flags: Any) -> Self:
        """Fits the model, and warns if it finds no optimum.

        Args:
            X: An array, a SciPy sparse matrix, a data frame, a pynapple `TsGroup`, or one or more
                paths, globs or URLs. An array in C order or a CSR matrix is not copied.
            y: The targets, or the name of their column.
            flags: Any of `glmfeed fit`, which override the parameters. `offset`, `exposure`,
                `intervals`, `covariates` and `mask` may be data too, and `validation` a pair (X, y).
        """
        return self._train("fit", X, y, sample_weight, flags)

    def tune(self, X: Any, y: Any = None, sample_weight: Any = None, **flags: Any) -> Self:
        """Cross-validates settings in shared passes, and fits the best. The parameters stay as they are.

        Args:
            flags: As for `fit`, and any of `glmfeed tune`. `grid` may be a dict of lists, `fold_by`
                an array of groups, and `merge` lists the `output` files of each `shard`.
        """
        return self._train("tune", X, y, sample_weight, flags)

    def _apply(self, x: Any, y: Any, given: dict[str, Any], **more: Any) -> str:
        model, x = self._whole_file(), _checked(x)
        if (
            hasattr(x, "shape")
            and not (is_frame(x) or is_spike_group(x))
            and not self.model_.get("spikes")
        ):
            width, expected = int(np.prod(x.shape[1:])), len(self.model_["coef"][0])
            if width != expected:
                raise InputError(
                    f"X has {width} features, but GLM is expecting {expected} features as input"
                )
        flags = {name: getattr(self, name) for name in _FEED} | given
        is_named = self._inputs("feature") and not self.model_.get("spikes")
        columns = (
            self._inputs("feature", "target", "weight", "offset", "exposure") if is_named else None
        )
        with memory_file(model) as (_, path):
            return Request(x, y, flags, columns).run("predict", path, **more).output

    def predict_mean(self, X: Any, **flags: Any) -> Floats:
        """The mean response of each row, as `glmfeed predict` writes it. NaN where X has a gap."""
        with memory_file() as (file, path):
            self._apply(X, None, flags, output=path, no_scores=True, output_format="npy")
            file.seek(0)
            means: Floats = np.load(file)
        return means

    @available_if(_classifies)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any, **flags: Any) -> Any:
        """Each row's probability of each class. Several targets give a list of such arrays."""
        means = self.predict_mean(X, **flags)
        if self.model_["family"] == "multinomial":
            return means
        pairs = [np.column_stack([1 - own, own]) for own in means.reshape(len(means), -1).T]
        return pairs[0] if len(pairs) == 1 else pairs

    def predict(self, X: Any, **flags: Any) -> NDArray[Any]:
        """The mean response, or a classifier's likeliest class. NaN or None where X has a gap."""
        if not self._has_classes():
            return self.predict_mean(X, **flags)
        chances = self.predict_proba(X, **flags)
        columns = []
        for own, classes in zip(
            chances if isinstance(chances, list) else [chances], self._classes(), strict=True
        ):
            labels, gaps = classes[own.argmax(1)], np.isnan(own[:, 0])
            if gaps.any():
                labels = np.where(
                    gaps, np.array(np.nan if labels.dtype.kind in "biuf" else None), labels
                )
            columns.append(labels)
        return columns[0] if len(columns) == 1 else np.column_stack(columns)

    def _coded(self, x: Any, y: Any) -> Any:
        """An array of words travels as positions among the model's classes."""
        if y is None or isinstance(y, str | os.PathLike) or is_frame(y) or not self._has_classes():
            return y
        labels = labels_of(y, "y")
        if labels.levels is None or (is_frame(x) and self._inputs("feature")):
            return y
        known = [str(name) for name in self._classes()[0]]
        if unknown := set(labels.levels) - set(known):
            raise InputError(f'y: "{min(unknown)}" is none of the classes of the model')
        return Dense(np.array([*map(known.index, labels.levels), np.nan])[labels.values])

    def scores(
        self, X: Any, y: Any = None, sample_weight: Any = None, **flags: Any
    ) -> dict[str, Any]:
        """What `glmfeed predict --json` reports: each target's deviance, pseudo-R² and accuracy."""
        if sample_weight is not None:
            flags["weight"] = sample_weight
        report: dict[str, Any] = json.loads(self._apply(X, self._coded(X, y), flags))
        return report

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, **flags: Any) -> float:
        """A classifier's accuracy, or else the share of the deviance explained, over all outputs.

        Rows with a missing value are left out.
        """
        report = self.scores(X, y, sample_weight, **flags)
        if not report["rows_scored"]:
            raise InputError("no row has a target and all its features, so there is no score")
        values = report["accuracy"] or report["pseudo_r2"]["cohen"]
        defined = [value for value in values if value is not None]
        return float(np.mean(defined)) if defined else float("nan")

    def _convert(self, command: str, path: str | os.PathLike[str]) -> None:
        with memory_file(self._whole_file()) as (_, own):
            Request(own, None, {}).run(command, output=path)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Draws the model as one HTML page."""
        self._convert("report", path)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Writes an .npz for `nemos.load_model`, or a .csv of coupling filters."""
        self._convert("export", path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Reads a model file. The parameters are those that would fit such a model again."""
        model = cls()
        model._take(_core.read_model(os.fsencode(path)))
        own = model.model_
        names = (
            "family",
            "link",
            "power",
            "theta",
            "alpha",
            "l1_ratio",
            "group_lasso",
            "fit_intercept",
            "keep_all_levels",
        )
        parameters = {name: own[name] for name in names if own.get(name) is not None}
        if own.get("theta_estimated"):
            del parameters["theta"]
        if spikes := own.get("spikes"):
            parameters |= {name: spikes.get(name) for name in ("bin", "history", "basis")}
        model.set_params(**parameters)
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
        and not (own.name in ("weight", "offset", "exposure") and not is_path(flags[own.name]))
    }
    return GLM(**parameters).tune(X, y, sample_weight, **flags)
