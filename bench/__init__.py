"""Races glmfeed against its peers. Run it with ./dev bench."""
