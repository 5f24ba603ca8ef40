"""Certificates, regions and keys decide access to a server, and a denial is named."""

import os
from pathlib import Path

import pytest
import stored_data
from object_servers import KEY_ID, KEYS, SECRET, Reply, make_certificate, redirect, s3_error
from served_data import assert_same_fit, store
from stored_data import named

pytestmark = pytest.mark.filterwarnings("ignore")


def test_a_certificate_must_be_trusted_and_https_is_never_left(
    glmfeed, serve, environment, tmp_path
):
    certificate = make_certificate(tmp_path)
    plain, secure, args = serve(), serve(certificate), store()
    assert "AWS_CA_BUNDLE" in glmfeed.refusal(*named(args, "s3://b/data/"))
    environment(AWS_CA_BUNDLE=certificate[0])
    assert_same_fit(glmfeed, args, "s3://b/data/")
    assert "not trusted" in glmfeed.refusal(*named(args, f"{secure.url}/b/data/"))
    environment(SSL_CERT_FILE=certificate[0])
    secure.fault = lambda request: redirect(plain.url + request.path)
    for prefix in ("s3://b/data/", f"{secure.url}/b/data/"):
        assert "not https" in glmfeed.refusal(*named(args, prefix))
    assert not plain.requests


@pytest.mark.parametrize("write", [stored_data.zarr_2, stored_data.zarr_shards])
@pytest.mark.parametrize("scheme", ["s3", "http"])
def test_a_denied_chunk_is_an_error_and_not_an_absent_one(glmfeed, server, write, scheme):
    args, prefix = store(write), "s3://b/data/" if scheme == "s3" else f"{server.url}/b/data/"
    chunk = "x.zarr/2.0" if write == stored_data.zarr_2 else "store/x/c/1/0"
    server.fault = lambda request: request.path.endswith(chunk) and s3_error(403, "AccessDenied")
    error = glmfeed.refusal(*named(args, prefix))
    assert f"{prefix}{chunk}: access is denied (HTTP 403 AccessDenied)" in error
    assert len(server.asked_for(chunk)) == 1


@pytest.mark.parametrize(
    "answer",
    [
        s3_error(301, "PermanentRedirect", **{"x-amz-bucket-region": "ap-south-1"}),
        s3_error(400, "AuthorizationHeaderMalformed", "<Region>ap-south-1</Region>"),
    ],
)
def test_the_region_of_a_bucket_is_learnt(glmfeed, server, environment, answer):
    environment(**KEYS)
    server.fault = lambda request: not request.is_signed_for("ap-south-1") and answer
    assert_same_fit(glmfeed, store(), "s3://b/data/")


def test_keys_come_from_variables_or_a_profile_and_else_there_are_none(
    glmfeed, server, environment
):
    args = store()
    server.fault = lambda request: not request.is_signed_for("eu-north-1") and Reply(403)
    error = glmfeed.refusal(*named(args, "s3://b/data/"))
    assert "x.npy: access is denied (HTTP 403); no keys" in error
    assert not any("authorization" in request.headers for request in server.requests)

    os.mkdir(".aws")
    Path(".aws/config").write_text("[profile lab]\nregion = eu-north-1\ns3 =\n  region = other\n")
    keys = f"aws_access_key_id={KEY_ID}\r\naws_secret_access_key = {SECRET}\r\n"
    Path(".aws/credentials").write_text(f"[lab]\n{keys}[default]\n{keys.replace('+', '-')}")
    environment(AWS_PROFILE="lab")
    assert_same_fit(glmfeed, args, "s3://b/data/")
    os.rename(".aws", "moved")
    assert 'has a profile "lab"' in glmfeed.refusal(*named(args, "s3://b/data/"))
    environment(AWS_CONFIG_FILE="moved/config", AWS_SHARED_CREDENTIALS_FILE="moved/credentials")
    assert_same_fit(glmfeed, args, "s3://b/data/")

    environment(AWS_ACCESS_KEY_ID=KEY_ID)
    assert "needs both" in glmfeed.refusal(*named(args, "s3://b/data/"))
    environment(AWS_SECRET_ACCESS_KEY="mistyped")
    error = glmfeed.refusal(*named(args, "s3://b/data/"))
    assert "check the keys" in error and "mistyped" not in error
