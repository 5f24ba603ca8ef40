"""Delta, Iceberg and Hudi tables are refused, unless the user names their live files."""

import json
import os

import pytest
from line_files import fit_line, touch, write
from object_servers import s3_error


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
def test_a_lake_table_in_a_bucket_is_refused(glmfeed, buckets, kind):
    write_lake(kind)
    for name in "ABCD":  # They fill the first page of a listing.
        touch(f"b/t/{name}.txt")
    for name in ["b", "b/t", "b/t/data", "b/t/data/*.parquet", "b/t/data/new.parquet"]:
        assert f"{kind} table s3://b/t," in glmfeed.refusal(f"s3://{name}", "--target", "y")
    fit_line(glmfeed, "s3://b/t/data/new.parquet", "--live-files", files=1, slope=2)


def test_a_delta_table_is_found_without_a_listing(glmfeed, buckets):
    write_lake("Delta")
    write("b/plain/a.parquet", 3)
    buckets.fault = lambda request: "list-type" in request.query and s3_error(403, "AccessDenied")
    for start in "s3://b", f"{buckets.url}/b":
        assert "Delta" in glmfeed.refusal(f"{start}/t/data/new.parquet", "--target", "y")
        fit_line(glmfeed, f"{start}/plain/a.parquet", files=1, slope=3)


def test_a_lake_table_is_looked_for_only_within_the_roots(glmfeed, buckets):
    write_lake("Delta")
    feed = glmfeed.start_rooted_producer("s3://b/t")
    assert "Delta" in glmfeed.refusal("data/new.parquet", "--target", "y", *feed)
    buckets.requests.clear()
    fit_line(
        glmfeed, "new.parquet", *glmfeed.start_rooted_producer("s3://b/t/data"), files=1, slope=2
    )
    assert all("t/data" in own.query.get("prefix", own.path) for own in buckets.requests)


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
