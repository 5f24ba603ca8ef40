"""The estimator's methods that apply a fitted model to rows."""

import json
from typing import Any

import numpy as np
from sklearn.utils import check_array
from sklearn.utils.metaestimators import available_if

from ._data import Dense, is_on_gpu, labels_of, with_levels
from ._errors import InputError
from ._fitted import Fitted, Floats, frame_of
from ._frames import (
    declared_levels,
    is_frame,
    is_plain_matrix,
    is_spike_group,
    rates_of,
    refuse_lookalikes,
)
from ._parameters import Parameters, classifies
from ._request import Request, is_name, is_path

# The parameters that also bear on reading new rows.
_FEED = (
    "producers",
    "threads",
    "device",
    "batch_rows",
    "batch_bytes",
    "prefetch",
    "quiet",
    "unseen",
)


def checked_features(x: Any, missing: str | None, names_columns: bool) -> Any:
    """An array or a sparse matrix by scikit-learn's rules, and any other data as it is."""
    if is_path(x) or is_spike_group(x) or np.ma.isMaskedArray(x) or is_on_gpu(x):
        return x
    if is_frame(x) and (names_columns or not is_plain_matrix(x)):
        return x
    refuse_lookalikes(x)
    return check_array(x, accept_sparse="csr", ensure_all_finite=missing == "error", allow_nd=True)


def given_flags(**flags: Any) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}


class Predictor(Fitted, Parameters):
    def _declares_levels_of(self, x: Any) -> bool:
        """Whether each category has the type that it had in the fit, which lists all its levels."""
        declared = declared_levels(x) if is_frame(x) else {}
        fitted = vars(self).get("_declared", {})
        inputs = self.model_.get("inputs") or []
        names = [own["name"] for own in inputs if own.get("levels") and own["role"] == "feature"]
        return bool(names) and all(
            own in fitted and fitted[own] == declared.get(own) for own in names
        )

    def _apply(
        self, x: Any, y: Any, given: dict[str, Any], wants_means: bool
    ) -> tuple[str, Floats, list[tuple[float, float]], dict[str, Any]]:
        is_table = bool(self._inputs("feature") or self.model_.get("formula"))
        model, x = self._whole_file(), checked_features(x, self.missing, is_table)
        of_spikes, targets = self.model_.get("spikes"), self._inputs("target")
        if hasattr(x, "shape") and not (is_frame(x) or is_spike_group(x) or of_spikes):
            width, expected = int(np.prod(x.shape[1:])), len(self.model_["coef"][0])
            if width != expected:
                raise InputError(
                    f"X has {width} features, but GLM is expecting {expected} features as input"
                )
        flags = {name: getattr(self, name) for name in _FEED} | given
        if flags["unseen"] is None and self._declares_levels_of(x):
            flags["unseen"] = "average"
        for name in ("offset", "exposure"):
            if self._inputs(name) == [f"<{name}>"] and flags.get(name) is None:
                raise InputError(
                    f"the model was fitted with {name}, so give {name}= for these rows"
                )
        if is_frame(y) and sorted(map(str, getattr(y, "columns", []))) == sorted(targets):
            y = y[targets]
        columns = self._inputs("feature", "target", "weight", "offset", "exposure")
        request = Request(x, y, flags, columns if is_table and not of_spikes else [])
        more = {"output": None, "no_scores": True} if wants_means else {}
        with request.progress:
            return request.session.predict(model, request.fields("predict", **more), wants_means)

    def predict_mean(self, X: Any, **flags: Any) -> Any:
        """The mean response of each row, as `glmfeed predict` writes it. NaN where X has a gap.

        It is an array, or for a `TsGroup` a `TsdFrame` with a column for each unit. With
        `interval=True`, a last axis has each mean and the two ends of its 95% interval.
        """
        _, means, intervals, _ = self._apply(X, None, flags, wants_means=True)
        if flags.get("interval"):
            return means if means.shape[1] == 3 else means.reshape(len(means), -1, 3)
        if means.shape[1] == 1 and not self.model_.get("spikes"):
            means = means[:, 0]
        if self.missing == "error" and np.isnan(means).any():
            raise InputError(f"X: row {np.argwhere(np.isnan(means))[0, 0]} has a missing value")
        return rates_of(X, means, intervals, self.model_)

    @available_if(classifies)  # type: ignore[untyped-decorator]
    def predict_proba(
        self, X: Any, *, exposure: Any = None, offset: Any = None, **flags: Any
    ) -> Any:
        """Each row's probability of each class. Several targets give a list of such arrays."""
        by_target = self._probabilities(X, flags | given_flags(exposure=exposure, offset=offset))
        return by_target[0] if len(by_target) == 1 else by_target

    def _probabilities(self, x: Any, flags: dict[str, Any]) -> list[Floats]:
        """For each target, its rows by its classes."""
        if flags.get("interval"):
            raise InputError(
                "interval=True: classes have none, but predict_mean gives those of the chances"
            )
        means = self.predict_mean(x, **flags)
        if self.model_["family"] == "multinomial":
            return [means]
        return [np.column_stack([1 - own, own]) for own in np.atleast_2d(means.T)]

    def predict(self, X: Any, *, exposure: Any = None, offset: Any = None, **flags: Any) -> Any:
        """The mean response, or the likeliest class if y had labels. NaN or None at a gap in X."""
        flags |= given_flags(exposure=exposure, offset=offset)
        if not self._predicts_classes():
            return self.predict_mean(X, **flags)
        columns = []
        for own, classes in zip(self._probabilities(X, flags), self._classes(), strict=True):
            labels, gaps = classes[own.argmax(1)], np.isnan(own[:, 0])
            if gaps.any():
                missing = np.array(np.nan if labels.dtype.kind in "biuf" else None)
                labels = np.where(gaps, missing, labels)
            columns.append(labels)
        return columns[0] if len(columns) == 1 else np.column_stack(columns)

    def _coded(self, x: Any, y: Any) -> Any:
        """An array of words travels as positions among the model's classes."""
        if y is None or is_name(y) or is_frame(y) or not self._has_classes():
            return y
        labels = labels_of(y, "y")
        classes = self._classes()[0]
        are_reordered = classes.dtype.kind in "biuf" and bool(np.any(classes[1:] < classes[:-1]))
        if labels.levels is None and not are_reordered:
            return y
        if is_frame(x) and self._inputs("feature"):
            return y
        codes = with_levels(labels, [str(name) for name in classes], "y").values
        return Dense(np.where(codes < 0, np.nan, codes))

    def scores(
        self, X: Any, y: Any = None, sample_weight: Any = None, **flags: Any
    ) -> dict[str, Any]:
        """What `glmfeed predict --json` reports: each target's deviance, pseudo-R² and accuracy."""
        if sample_weight is not None:
            flags["weight"] = sample_weight
        report, *_ = self._apply(X, self._coded(X, y), flags, wants_means=False)
        return dict(json.loads(report))

    def score(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        exposure: Any = None,
        offset: Any = None,
        **flags: Any,
    ) -> float:
        """The accuracy if y had labels, or else the share of the deviance explained, over outputs.

        Rows with a missing value are left out. Unless `unseen` is set, a level that the fit has
        not seen gets its term's mean effect, so that cross-validation scores every row.
        """
        flags |= given_flags(exposure=exposure, offset=offset)
        if self.unseen is None and self.model_.keys() & {"level_weights", "effects"}:
            flags.setdefault("unseen", "average")
        report = self.scores(X, y, sample_weight, **flags)
        if not report["rows_scored"]:
            raise InputError("no row has a target and all its features, so there is no score")
        values = report["accuracy"] if self._predicts_classes() else report["pseudo_r2"]["cohen"]
        defined = [value for value in values if value is not None]
        return float(np.mean(defined)) if defined else float("nan")

    def diagnose(self, X: Any, y: Any = None, sample_weight: Any = None, **flags: Any) -> Any:
        """The table of diagnostics on these rows. `report=` also draws them as an HTML page."""
        flags |= given_flags(weight=sample_weight, diagnostics=True)
        return frame_of(self._apply(X, self._coded(X, y), flags, wants_means=False)[3])
