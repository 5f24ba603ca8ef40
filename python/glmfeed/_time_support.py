"""Tells the core when pynapple's objects were observed: outside its `time_support`, a unit is not
silent and a covariate has no value."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._data import Dense, Table


def _stated_support(series: Any) -> NDArray[np.float64] | None:
    """Nothing for pynapple's default, from the first time to the last, which states no limit."""
    if not hasattr(series, "time_support") or not len(series.time_support):
        return None
    pairs = np.asarray(series.time_support.values, np.float64)
    is_default = len(series) and np.array_equal(pairs, [[series.t[0], series.t[-1]]])
    return None if is_default else pairs


def observations_of(group: Any) -> Table | None:
    """Rows of `start`, `end` and `unit`. Those without a unit hold for all."""
    units = list(group.keys())
    shared = group.time_support.values if hasattr(group, "time_support") else np.empty((0, 2))
    supports = {-1: shared}
    for code, unit in enumerate(units):
        own = _stated_support(group[unit])
        if own is not None and not np.array_equal(own, shared):
            supports[code] = own
    pairs = np.concatenate(list(supports.values()))
    if not len(pairs):
        return None
    codes = np.repeat(np.array(list(supports), np.int32), [len(own) for own in supports.values()])
    return Table(
        {
            "start": Dense(pairs[:, 0]),
            "end": Dense(pairs[:, 1]),
            "unit": Dense(codes, [str(unit) for unit in units]),
        }
    )


def with_gaps_missing(covariates: Table, series: Any) -> Table:
    """Adds a row of missing values just after each interval, which no resampling reaches across."""
    support = _stated_support(series)
    if support is None:
        return covariates
    times = np.nextafter(support[:, 1] + 1e-9, np.inf)  # The core counts whole nanoseconds.
    gaps = np.full(len(times), np.nan, np.float32)
    return Table(
        {
            name: Dense(np.concatenate([column.values, times if name == "time" else gaps]))
            for name, column in covariates.columns.items()
        }
    )
