"""The estimator's parameters, and how scikit-learn sets and clones them."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, RegressorTags

Names = str | list[str] | None
Amount = str | float | None  # Such as "5ms" or "8MiB", or a number of seconds or bytes.


def is_gaussian(model: "Parameters") -> bool:
    return model.family in (None, "gaussian")


def classifies(model: "Parameters") -> bool:
    return model.family in ("binomial", "multinomial")


@dataclass(eq=False, repr=False)
class Parameters(BaseEstimator):  # type: ignore[misc]
    family: str | None = None
    _: KW_ONLY
    link: str | None = None
    power: float | None = None
    theta: float | None = None
    alpha: float = 0.0
    l1_ratio: float | None = None
    output_penalties: dict[str, tuple[float, float]] | None = None
    group_lasso: bool = False
    standardize: bool = False
    penalty_factor: dict[str, float] | None = None
    bounds: dict[str, tuple[float | None, float | None]] | None = None
    fit_intercept: bool = True
    no_intercept: bool = False
    std_errors: bool = False
    robust: bool = False
    cluster: Names = None
    dispersion: str | None = None
    bootstrap: int | None = None
    drop_separated: bool = False
    unseen: str | None = None
    solver: str | None = None
    tol: float | None = None
    max_passes: int | None = None
    seed: int | None = None
    step: float | None = None
    momentum: float | None = None
    minibatch: int | None = None
    schedule: str | None = None
    shift: float | None = None
    staleness: int | None = None
    top_k: int | None = None
    random_k: int | None = None
    formula: str | None = None
    target: Names = None
    features: Names = None
    exclude: Names = None
    categorical: Names = None
    keep_all_levels: bool = False
    weight: str | None = None
    offset: str | None = None
    exposure: str | None = None
    missing: str | None = None
    na_values: Names = None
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

    def _tuned(self) -> dict[str, Any]:
        """The settings of the last search's winner, less those that have been set since."""
        return dict(vars(self).get("_chosen", {}))

    def __setattr__(self, name: str, value: Any) -> None:
        if name in (tuned := self._tuned()):
            del tuned[name]
            if name in ("alpha", "l1_ratio") and "output_penalties" in tuned:
                tuned["output_penalties"] = None  # They would override what is being set.
            self._chosen = tuned
        super().__setattr__(name, value)

    def set_params(self, **params: Any) -> Self:
        """Setting `alpha` or `l1_ratio` clears `output_penalties`, unless they are set too."""
        if params.keys() & {"alpha", "l1_ratio"}:
            params = {"output_penalties": None} | params
        super().set_params(**params)
        return self

    def __sklearn_clone__(self) -> Any:
        # Not our set_params, which would drop any `output_penalties` that were set since.
        return BaseEstimator.set_params(super().__sklearn_clone__(), **self._tuned())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing != "error"
        tags.target_tags.required = True
        if classifies(self):
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags(multi_class=self.family == "multinomial")
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
            tags.target_tags.multi_output = is_gaussian(self)
            tags.target_tags.positive_only = not is_gaussian(self)
        return tags
