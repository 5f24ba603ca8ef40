"""Folders, globs and links give each live row once, and name what they leave out."""

import bz2
import json
import lzma
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from object_servers import Server, s3_error


def write(name, slope=1, **options):
    """Ten rows on a line. Several such files are fitted by the mean of their slopes."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    table = pd.DataFrame({"x": np.arange(10), "y": slope * np.arange(10)})
    (table.to_csv if ".csv" in name else table.to_parquet)(name, index=False, **options)


def touch(name, text=""):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def fit_line(glmfeed, *args, files, slope):
    model = glmfeed.fit(*args, "--target", "y")
    assert model["rows"] == 10 * files and model["coef"][0][0] == pytest.approx(slope)
    return model


@pytest.fixture
def server(glmfeed, monkeypatch, tmp_path):
    """Serves each folder as a bucket."""
    server = Server(tmp_path)
    glmfeed.cleanup.callback(server.close)
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
    return server


def commit(table, version, *actions):
    touch(f"{table}/_delta_log/{version:020}.json", "\n".join(map(json.dumps, actions)))


def write_lake(kind, table="b/t"):
    write(f"{table}/data/old.parquet", 5)
    write(f"{table}/data/new.parquet", 2)
    if kind == "Delta":
        old, new = {"path": "data/old.parquet"}, {"path": "data/new.parquet"}
        commit(table, 0, {"add": old})
        commit(table, 1, {"remove": old}, {"add": new})
    elif kind == "Iceberg":
        touch(f"{table}/metadata/00001-7f3a.metadata.json", "{}")
    else:
        touch(f"{table}/.hoodie/hoodie.properties", "hoodie.table.type=COPY_ON_WRITE")


@pytest.mark.parametrize("kind", ["Delta", "Iceberg", "Hudi"])
def test_a_lake_table_is_refused_however_it_is_reached(glmfeed, kind):
    write_lake(kind)
    os.makedirs("links")
    os.symlink("../b/t/data/new.parquet", "links/a.parquet")
    os.symlink("b/t/data", "alias")
    for name in ["b", "b/t", "b/t/data", "b/*/data/n*", "alias", "links"]:
        for flags in [], ["--live-files"]:
            error = glmfeed.refusal(name, "--target", "y", *flags)
            assert f"the {kind} table" in error and "list the live files with" in error
    for name in ["b/t/data/new.parquet", "links/a.parquet"]:
        assert kind in glmfeed.refusal(name, "--target", "y")
        fit_line(glmfeed, name, "--live-files", files=1, slope=2)
    write("b/beside.parquet", 3)
    fit_line(glmfeed, "b/t/../beside.parquet", files=1, slope=3)


def test_a_link_out_of_a_lake_table_is_still_part_of_it(glmfeed):
    write_lake("Delta")
    write("elsewhere/a.parquet")
    os.symlink("../../elsewhere", "b/t/moved")
    for name in "b/t/moved", "b/t/moved/a.parquet":
        assert "Delta" in glmfeed.refusal(name, "--target", "y")


@pytest.mark.parametrize("kind", ["Delta", "Iceberg", "Hudi"])
def test_a_lake_table_in_a_bucket_is_refused(glmfeed, server, kind):
    write_lake(kind)
    for name in "ABCD":  # They fill the first page of a listing.
        touch(f"b/t/{name}.txt")
    for name in ["b", "b/t", "b/t/data", "b/t/data/*.parquet", "b/t/data/new.parquet"]:
        assert f"{kind} table s3://b/t," in glmfeed.refusal(f"s3://{name}", "--target", "y")
    fit_line(glmfeed, "s3://b/t/data/new.parquet", "--live-files", files=1, slope=2)


def test_a_delta_table_is_found_without_a_listing(glmfeed, server):
    write_lake("Delta")
    write("b/plain/a.parquet", 3)
    server.fault = lambda request: "list-type" in request.query and s3_error(403, "AccessDenied")
    for start in "s3://b", f"{server.url}/b":
        assert "Delta" in glmfeed.refusal(f"{start}/t/data/new.parquet", "--target", "y")
        fit_line(glmfeed, f"{start}/plain/a.parquet", files=1, slope=3)


def test_a_lake_table_is_looked_for_only_within_the_roots(glmfeed, server):
    write_lake("Delta")
    feed = glmfeed.start_rooted_producer("s3://b/t")
    assert "Delta" in glmfeed.refusal("data/new.parquet", "--target", "y", *feed)
    server.requests.clear()
    fit_line(
        glmfeed, "new.parquet", *glmfeed.start_rooted_producer("s3://b/t/data"), files=1, slope=2
    )
    assert all("t/data" in own.query.get("prefix", own.path) for own in server.requests)


def test_a_folder_named_metadata_makes_no_iceberg_table(glmfeed):
    write("t/a.parquet", 2)
    touch("t/metadata/study.metadata.json", "{}")
    fit_line(glmfeed, "t", files=1, slope=2)


def test_the_log_overrules_a_wrong_claim_that_files_are_live(glmfeed):
    write_lake("Delta")
    live = ["b/t/data/new.parquet", "--target", "y", "--live-files"]
    assert "has removed this file" in glmfeed.refusal("b/t/data/old.parquet", *live)
    new = {"path": "data/new.parquet"}
    commit("b/t", 2, {"remove": new}, {"add": new | {"deletionVector": {"cardinality": 3}}})
    assert "deletion vectors" in glmfeed.refusal(*live)


def test_live_files_with_deletes_beside_them_are_refused(glmfeed):
    write_lake("Iceberg", "i")
    snapshots = [{"snapshot-id": k, "summary": {"total-delete-files": str(k)}} for k in (0, 1)]
    flags = ["--target", "y", "--live-files"]
    for version, current in (9, 1), (10, 0):
        metadata = {"current-snapshot-id": current, "snapshots": snapshots}
        touch(f"i/metadata/v{version}.metadata.json", json.dumps(metadata))
        if current:
            assert "delete files" in glmfeed.refusal("i/data/new.parquet", *flags)
    fit_line(glmfeed, "i/data/new.parquet", "--live-files", files=1, slope=2)
    write_lake("Hudi", "h")
    touch("h/.hoodie/hoodie.properties", "hoodie.table.type=MERGE_ON_READ")
    assert "log files" in glmfeed.refusal("h/data/new.parquet", *flags)


def test_live_files_keep_the_partition_keys_of_a_delta_table(glmfeed):
    names = ["k=a/0.parquet", "k=b/0.parquet"]
    write(f"t/{names[0]}", 1)
    write(f"t/{names[1]}", 3)
    commit("t", 0, *({"add": {"path": name}} for name in names))
    model = fit_line(glmfeed, *(f"t/{name}" for name in names), "--live-files", files=2, slope=2)
    assert model["features"] == ["x", "k=b"] and model["coef"][0][1] == pytest.approx(2 * 4.5)


def test_validation_rows_in_a_lake_table_need_the_flag_too(glmfeed):
    write_lake("Delta")
    write("a.parquet", 2)
    args = ["a.parquet", "--target", "y", "--solver", "sgd", "--validation", "b/t/data/new.parquet"]
    assert "Delta" in glmfeed.refusal(*args)
    assert "validation loss" in glmfeed.fit(*args, "--live-files")["log"]


def test_links_are_followed_without_loops_or_repeats(glmfeed):
    write("t/a/0.csv", 1)
    write("other/0.csv", 3)
    write("outside.csv", 100)
    for link, target in {
        "b": "../other",
        "c": "../other",
        "0": "a",
        "up": "..",
        "a/t": "..",
    }.items():
        os.symlink(target, f"t/{link}")
    os.symlink("0.csv", "t/a/latest.csv")
    log = fit_line(glmfeed, "t", files=2, slope=2)["log"]
    assert all(name in log for name in ["t/c", "t/0", "t/up", "t/a/t", "t/a/latest.csv"])
    files = glmfeed.report("inspect", "t", "--target", "y")["files"]
    assert [file["path"] for file in files] == ["t/a/0.csv", "t/b/0.csv"]
    fit_line(glmfeed, "t/[0ab]/*.csv", files=2, slope=2)


def test_a_link_out_of_the_roots_is_refused(glmfeed):
    write("root/t/a.csv")
    write("other/b.csv")
    os.symlink("../../other", "root/t/more")
    error = glmfeed.refusal("t", "--target", "y", *glmfeed.start_rooted_producer("root"))
    assert "t/more: this lies outside the producer's root" in error


@pytest.mark.parametrize("start", ["", "s3://"])
def test_parquet_files_need_no_ending_and_other_members_are_named(glmfeed, server, start):
    for name, slope in {"a.parquet": 1, "000000_0": 2, "part-1.c000": 6}.items():
        write(f"b/t/{name}", slope)
    strays = ["a.parquet.bak", "_old.parquet"]
    for name in [*strays, "_temporary/0/a.parquet", "_metadata"]:
        write(f"b/t/{name}", 100)
    for name in "README", "notes.txt", "_SUCCESS", ".a.parquet.crc":
        touch(f"b/t/{name}", "PAR1,x\n")
    log = fit_line(glmfeed, f"{start}b/t", files=3, slope=3)["log"]
    assert all(f"b/t/{name}" in log for name in [*strays, "README", "notes.txt"])
    assert not any(name in log for name in ["_SUCCESS", "_temporary", "_metadata", ".crc"])
    fit_line(glmfeed, f"{start}b/t/000000_0", files=1, slope=2)


def test_members_packed_with_bzip2_or_xz_are_read(glmfeed):
    for name, slope, pack in (
        ("a.csv", 1, bytes),
        ("b.csv.bz2", 2, bz2.compress),
        ("c.csv.xz", 6, lzma.compress),
    ):
        write("plain.csv", slope)
        touch(f"t/{name}")
        Path(f"t/{name}").write_bytes(pack(Path("plain.csv").read_bytes()))
    fit_line(glmfeed, "t", files=3, slope=3)


@pytest.mark.parametrize("start", ["", "s3://"])
def test_a_glob_passes_over_markers(glmfeed, server, start):
    write("b/t/day1/0.csv", 2)
    write("b/t/_temporary/0.csv", 100)
    write("b/t/day1/_extra.csv", 4)
    touch("b/t/_SUCCESS")
    touch("b/t/day1/_committed_17")
    for pattern in "*", "*/*", "*/0.csv":
        fit_line(glmfeed, f"{start}b/t/{pattern}", files=1, slope=2)
    fit_line(glmfeed, f"{start}b/t/day1/_*.csv", files=1, slope=4)
    as_a_shell_expands_it = [f"{start}b/t/{name}" for name in ("_SUCCESS", "_temporary", "day1")]
    fit_line(glmfeed, *as_a_shell_expands_it, files=1, slope=2)


def test_labels_are_found_as_features_are(glmfeed):
    for folder in "x", "y", "more":
        os.makedirs(folder)
    np.save("x/all.npy", np.arange(6.0)[:, None])
    np.save("y/a.npy", [0.0, 2, 4])
    np.save("more/a.npy", [6.0, 8, 10])
    os.symlink("../more", "y/b")
    touch("y/_SUCCESS")
    assert glmfeed.fit("x", "--labels", "y/*")["coef"][0] == pytest.approx([2])
    touch("y/c.npz")
    assert "y/c.npz" in glmfeed.fit("x", "--labels", "y")["log"]
    os.makedirs("more/_delta_log")
    assert "Delta" in glmfeed.refusal("x", "--labels", "y")


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_partitions_of_spikes_name_units_but_never_merge_them(glmfeed, ending):
    def fit_of(key, tables, **options):
        for value, table in enumerate(tables):
            path = Path(f"{key}s/{key}={value}/part.{ending}")
            path.parent.mkdir(parents=True)
            table.to_parquet(path) if ending == "parquet" else table.to_csv(path, index=False)
        job = [f"{key}s", "--spikes", "--bin", "10ms", "--history", "50ms", "--alpha", 0.01]
        return (glmfeed.refusal if options else glmfeed.fit)(*job, "--basis", "raised-cosine-log:2")

    times = np.sort(np.random.default_rng(0).uniform(0, 10, (2, 80)))
    tables = [pd.DataFrame({"time": own}) for own in times]
    assert fit_of("unit", tables)["outputs"] == ["0", "1"]
    tables = [table.assign(unit=7) for table in tables]
    assert 'unit "7" fires over the same time in probe=' in fit_of("probe", tables, fails=True)
    later = [tables[0], tables[1].assign(time=times[1] + 10)]
    assert fit_of("hour", later)["outputs"] == ["7"]
