"""SeaweedFS, a real S3 server, takes the signatures and gives the models of local files."""

import numpy as np
import pytest
import stored_data
from object_servers import KEY_ID, KEYS, seaweed
from served_data import assert_same_fit, store
from stored_data import LISTED, UNLISTED, named

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def real_s3(tmp_path_factory):
    with seaweed(tmp_path_factory.mktemp("seaweed")) as server:
        yield server


@pytest.mark.cluster
@pytest.mark.parametrize("write", UNLISTED + LISTED)
def test_every_source_is_read_from_a_real_server(glmfeed, environment, real_s3, write):
    environment(**KEYS, AWS_ENDPOINT_URL=real_s3.url)
    args, folder = store(write), f"real/{write.__name__}"
    real_s3.upload("served/b/data", folder)
    assert_same_fit(glmfeed, args, f"s3://{folder}/", "--producers", 2)
    assert_same_fit(glmfeed, args, "", *glmfeed.start_rooted_producer(f"s3://{folder}"))


@pytest.mark.cluster
def test_a_real_server_lists_more_keys_than_a_page_holds(glmfeed, environment, real_s3):
    environment(**KEYS, AWS_ENDPOINT_URL=real_s3.url)
    store(lambda: [np.save(f"{i:04} +.npy", [[i]]) for i in range(1100)])
    real_s3.upload("served/b/data", "real/many")
    glmfeed.run("inspect", "s3://real/many", "-o", "out.npy")
    assert np.load("out.npy").ravel().tolist() == list(range(1100))


@pytest.mark.cluster
def test_a_real_server_denies_wrong_keys_and_none(glmfeed, environment, real_s3):
    environment(AWS_ENDPOINT_URL=real_s3.url)
    args = named(store(stored_data.zarr_2), "s3://real/private/")
    real_s3.upload("served/b/data", "real/private")
    assert "HTTP 403 AccessDenied" in glmfeed.refusal(*args)
    environment(AWS_ACCESS_KEY_ID=KEY_ID, AWS_SECRET_ACCESS_KEY="mistyped")
    assert "HTTP 403 SignatureDoesNotMatch" in glmfeed.refusal(*args)
