"""Writes small tables."""

import pandas as pd


def save_columns(name="t.csv", **columns):
    """Writes a CSV file, and returns the arguments that fit its column y."""
    pd.DataFrame(columns).to_csv(name, index=False)
    return [name, "--target", "y"]
