"""The page of a model shows its estimates, and users' text stays text."""

import re
import subprocess
from html import unescape
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from claims import flags_for, make_claims


def draw(glmfeed):
    """The page, and its plots by their titles."""
    glmfeed.run("report", "model.json", "-o", "page.html")
    page = Path("page.html").read_text()
    plots = map(ElementTree.fromstring, re.findall("<svg.*?</svg>", page, re.DOTALL))
    first = {}
    for plot in plots:
        first.setdefault(plot.get("aria-label"), plot)
    return page, first


def test_a_model_may_come_through_a_pipe(glmfeed):
    glmfeed.fit("synthetic:rows=50,cols=2")
    report = glmfeed.start("report", "/dev/stdin", "-o", "piped.html", stdin=subprocess.PIPE)
    assert report.communicate(Path("model.json").read_text()) == ("", "")
    assert Path("piped.html").read_text() == draw(glmfeed)[0]


def test_intervals_are_drawn_to_scale(glmfeed):
    make_claims("gamma")
    model = glmfeed.fit(*flags_for("gamma"), "--std-errors")
    page, plots = draw(glmfeed)
    assert list(plots)[:2] == ["age", "zone"] and list(plots)[-2:] == ["Convergence", "Throughput"]
    assert "AIC" in page
    bars = [re.fullmatch(r"M(\S+) \S+H(\S+)", path.get("d")) for path in plots["zone"].iter("path")]
    ends = np.array([bar.groups() for bar in bars if bar], float).ravel()
    assert (ends[::2] < ends[1::2]).all()
    own = np.char.startswith(model["features"], "zone=")
    expected = (np.array(model["coef"]).T + 1.96 * np.array(model["std_errors"]).T * [-1, 1])[own]
    assert np.polyval(np.polyfit(expected.ravel(), ends, 1), expected.ravel()) == pytest.approx(
        ends, abs=0.2
    )
    assert len(list(plots["Throughput"].iter("circle"))) == model["passes"]


def test_markup_and_formulas_stay_text(glmfeed):
    table = make_claims("multinomial")
    table.replace({"z01": "<script>é", "low": "=cmd()"}).to_csv("claims.csv", index=False)
    glmfeed.fit(*flags_for("multinomial"), "--alpha", 0.01, "--keep-all-levels")
    page, plots = draw(glmfeed)
    assert "<script" not in page and "zone=<script>é" in unescape(page) and "=cmd(): zone" in plots
    glmfeed.run("predict", "model.json", "claims.csv", "-o", "shares.csv")
    assert pd.read_csv("shares.csv").columns[0] == "'=cmd()"


def test_a_coupling_shows_in_its_filter(glmfeed):
    random = np.random.default_rng(0)
    leader = random.uniform(0, 200, 2000)
    times = np.r_[leader, leader[:900] + 0.01, random.uniform(0, 200, 500)]
    pd.DataFrame({"time": times, "unit": [1] * 2000 + [2] * 1400}).to_csv("s.csv", index=False)
    glmfeed.fit("s.csv", "--spikes", "--bin", "5ms", "--history", "50ms", "--alpha", 1e-5)
    _, plots = draw(glmfeed)
    own, other = (
        min(float(point.split(",")[1]) for point in line.get("points").split())
        for line in reversed(list(plots["Onto unit 2"].iter("polyline")))
    )
    assert other < own - 50 and "Who drives whom" in plots
