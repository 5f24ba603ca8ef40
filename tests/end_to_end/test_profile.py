"""Sweeps, what a profile shows of waiting, and the pages that draw them."""

import json
from pathlib import Path

import pytest
from pages import Page
from program import finish, free_address

pytestmark = pytest.mark.threads

DATA = "synthetic:rows=1e5,cols=9"
QUICK = ["--seconds", 0.05]


def test_a_slow_producer_starves_the_trainer_and_a_slow_step_does_not(glmfeed):
    job = ["profile", "synthetic:rows=50,cols=2", "--batch-rows", 10, "--producers", 1]
    starved = glmfeed.report(*job, "--delay", "100ms")
    assert starved["starved_share"] > 0.5 and starved["seconds"] >= 0.5
    waits = starved["wait_seconds"]
    assert 0.05 < waits["p50"] <= waits["p90"] <= waits["p99"] <= waits["max"]
    busy = glmfeed.report(*job, "--step-time", "200ms")
    assert busy["starved_share"] < 0.5 and busy["seconds"] >= 0.9
    assert busy["producers"][0]["gbit_per_s"] == pytest.approx(busy["gbit_per_s"])


def test_a_sweep_tries_the_grid_and_recommends_flags_that_work(glmfeed):
    grid = [
        "--sweep-producers",
        "2,1",
        "--sweep-batch-bytes",
        "4000,40000",
        "--sweep-prefetch",
        "2,5",
    ]
    text = glmfeed.run("profile", DATA, *grid, *QUICK, "-o", "sweep.json").stdout
    sweep = json.loads(Path("sweep.json").read_text())
    tried = [(p["batch_rows"], p["producer_count"], p["prefetch"]) for p in sweep["points"]]
    assert tried == [(rows, n, slots) for rows in (100, 1000) for n in (1, 2) for slots in (2, 5)]
    for point in sweep["points"]:
        assert 0 < len(point["producers"]) <= point["producer_count"]
        assert point["bytes"] == 40 * point["rows"] > 0
        assert point["memory_bytes"] == point["prefetch"] * 40 * point["batch_rows"]
    chosen = sweep["recommended"]
    assert chosen["gbit_per_s"] >= 0.95 * max(point["gbit_per_s"] for point in sweep["points"])
    assert f"recommended: {chosen['flags']}" in text and "of the trainer's memory" in text
    assert (
        glmfeed.report("profile", DATA, *chosen["flags"].split())["prefetch"] == chosen["prefetch"]
    )

    glmfeed.run("report", "sweep.json", "-o", "sweep.html")
    page = Page("sweep.html")
    assert page.tags.count("svg") == 7 and page.tags.count("tr") == 9
    assert chosen["flags"] in page.text and not page.attributes & {"src", "href"}


def test_a_sweep_finds_how_many_producers_keep_a_step_busy(glmfeed):
    flags = ["--sweep-producers", "1,4", "--delay", "100ms", "--step-time", "50ms", "--prefetch", 5]
    sweep = glmfeed.report("profile", DATA, "--batch-rows", 10, *flags, "--seconds", 0.6)
    few, enough = sweep["points"]
    assert sweep["recommended"]["producer_count"] == 4
    assert few["starved_share"] > enough["starved_share"]


def test_a_sweep_uses_producers_that_others_started_in_one_run(glmfeed):
    address = free_address()
    producers = [glmfeed.start("produce", "--connect", address) for _ in range(3)]
    flags = ["--listen", address, "--min-producers", 3, "--batch-rows", 500, "--prefetch", 4]
    sweep = glmfeed.report("profile", DATA, "--sweep", *flags, *QUICK)
    assert [point["producer_count"] for point in sweep["points"]] == [1, 2, 3]
    for producer in producers:
        finish(producer)


def test_users_text_stays_text_in_a_page(glmfeed):
    name = "<img src=x onerror=alert(1)>&amp;.csv"
    Path(name).write_text("a\n1\n")
    result = glmfeed.report("profile", name)
    result["producers"][0]["name"] = "</svg><script>"
    Path("result.json").write_text(json.dumps(result))
    glmfeed.run("report", "result.json", "-o", "page.html")
    page = Page("page.html")
    assert name in page.text and "</svg><script>" in page.text
    assert not {"img", "script"} & set(page.tags)


@pytest.mark.parametrize("text", ["", "[1]", '{"kind": "sweep"}', '{"kind": "profile", "data": 3}'])
def test_what_cannot_be_drawn_is_refused(glmfeed, text):
    Path("result.json").write_text(text)
    assert (
        "result.json: cannot be drawn"
        in glmfeed.run("report", "result.json", "-o", "a.html", code=2).stderr
    )
    assert not Path("a.html").exists()
