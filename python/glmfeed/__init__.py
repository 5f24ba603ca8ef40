"""Generalized linear models on streamed data."""
