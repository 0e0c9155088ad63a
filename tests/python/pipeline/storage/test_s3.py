"""Datasets on S3, from MinIO, which checks every signature."""

import datetime
import json
import os
import re

import pytest

import feedline
from fault_proxy import Reply
from remote_fixtures import batches_of, run_epoch
from servers import KEY_ID, REGION, SECRET
from support import small_recipe, wait_until

SHARDS = "shards/{000..003}.tar"


@pytest.mark.parametrize(
    "path",
    ["tree", "tree/*/0*.jpg", "sha*/00[0-2].{tar,TAR}", "list.csv", "tree.zip", "parquet/"],
)
def test_every_layout_has_the_local_fingerprint_and_bytes(site, s3, path):
    assert run_epoch(f"s3://data/{path}") == run_epoch(f"{site}/{path}")


def test_a_second_run_of_a_tree_only_lists_it(s3):
    first = run_epoch("s3://data/tree")
    s3.requests.clear()
    assert run_epoch("s3://data/tree") == first
    assert not any(request.target.endswith(".jpg") for request in s3.requests)


def test_the_recipes_endpoint_counts_and_the_region_is_found(site, s3, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "none in tests")
    monkeypatch.delenv("AWS_REGION")
    content = small_recipe(storage={"endpoint": s3.url + "/"})
    assert run_epoch(f"s3://data/{SHARDS}", content) == run_epoch(f"{site}/{SHARDS}")
    regions = [request.headers["authorization"].split("/")[2] for request in s3.requests]
    assert (regions[0], set(regions[1:])) == ("us-east-1", {REGION})


def test_a_public_bucket_needs_no_credentials(site, s3, minio, monkeypatch):
    minio.upload(site / "shards", "public")
    statement = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject"}
    statement["Resource"] = "arn:aws:s3:::public/*"
    policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    minio.s3.put_bucket_policy(Bucket="public", Policy=policy)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    content = small_recipe(storage={"anonymous": True})
    assert run_epoch("s3://public/{000..003}.tar", content) == run_epoch(f"{site}/{SHARDS}")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(feedline.Error, match=r"data/list.csv: access is denied.*was anonymous"):
        run_epoch("s3://data/list.csv")


@pytest.mark.parametrize(
    ("data", "secret", "words"),
    [
        ("s3://absent/tree", SECRET, "s3://absent/tree: there is no such bucket"),
        ("s3://data/absent", SECRET, "s3://data/absent: the bucket has no such object or folder"),
        ("s3://data/tree/*.tar", SECRET, "no object matches"),
        ("s3://data/tree", "HIDDEN", "s3://data/tree: access is denied.*SignatureDoesNotMatch"),
    ],
)
def test_a_refusal_names_the_object_and_the_cause_at_once(s3, monkeypatch, data, secret, words):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", secret)
    with pytest.raises(feedline.Error, match=words) as refusal:
        run_epoch(data)
    assert secret not in str(refusal.value)
    assert len(s3.requests) < 12


def test_a_redirect_to_another_server_carries_no_signature(site, s3, web):
    s3.rule = lambda request: Reply(307, {"location": web.url + request.target[len("/data") :]})
    assert run_epoch("s3://data/shards/000.tar") == run_epoch(site / "shards/000.tar")
    names = {name for request in web.requests for name in request.headers}
    assert names == {"host", "range", "user-agent", "accept"}


def test_a_presigned_url_is_read_and_its_cache_outlasts_the_signature(site, minio):
    where = {"Bucket": "data", "Key": "large/000.tar"}
    for seconds in 100, 200:
        url = minio.s3.generate_presigned_url("get_object", where, ExpiresIn=seconds)
        with feedline.Loader(small_recipe(), data=url) as loader:
            assert batches_of(loader) == run_epoch(site / "large/000.tar")
            fetched = loader.stats()["recipes"][0]["storage"]["bytes"]
    assert fetched == 1


@pytest.fixture
def profile(s3, monkeypatch):
    """Writes the two shared files, and leaves the credentials to them."""
    for name in "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION":
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_PROFILE", "team")

    def write(config="", credentials=""):
        for name, text in ("CONFIG", config), ("SHARED_CREDENTIALS", credentials):
            with open(os.environ[f"AWS_{name}_FILE"], "w", newline="") as file:
                file.write(text)

    return write


def test_keys_come_from_a_profile_that_was_saved_on_windows(site, s3, profile):
    keys = f"aws_access_key_id={KEY_ID} \r\nAWS_SECRET_ACCESS_KEY = {SECRET}\r\n"
    profile(
        f"[profile team]\nregion = {REGION}\ns3 =\n  region = nested\n[team]\nregion = other\n",
        f"\ufeff[team]\r\n; ours\r\n{keys}[default]\r\naws_access_key_id = wrong\r\n",
    )
    assert run_epoch("s3://data/shards/000.tar") == run_epoch(site / "shards/000.tar")
    assert all(f"/{REGION}/" in request.headers["authorization"] for request in s3.requests)


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ("", "AWS_PROFILE is 'team', but"),
        ("[profile team]\nsso_session = a", "aws configure export-credentials --profile team"),
        ("[profile team]\ncredential_process = echo HIDDEN >&2; exit 3", "failed with status 3"),
        ("[profile team]\ncredential_process = echo HIDDEN", "printed no JSON object"),
    ],
)
def test_credentials_that_cannot_be_had_are_explained(s3, profile, capfd, config, words):
    profile(config)
    with pytest.raises(feedline.Error, match=re.escape(words)) as refusal:
        run_epoch("s3://data/tree")
    assert "HIDDEN" not in str(refusal.value) + capfd.readouterr().err
    assert not s3.requests


def issue_session(minio, file, seconds):
    """Writes temporary credentials that claim to last that long, and returns their token."""
    role = {"RoleArn": "arn:minio:iam:::role/made-up", "RoleSessionName": "test"}
    keys = minio.sts.assume_role(**role, DurationSeconds=900)["Credentials"]
    zone = datetime.timezone(datetime.timedelta(hours=-7))
    end = datetime.datetime.now(zone) + datetime.timedelta(seconds=seconds)
    file.with_suffix(".new").write_text(
        json.dumps({**keys, "Version": 1, "Expiration": end.isoformat()})
    )
    file.with_suffix(".new").rename(file)
    return keys["SessionToken"]


@pytest.mark.parametrize("seconds", [4, 900])
def test_a_process_renews_credentials_before_they_expire_or_when_the_server_says_so(
    site, s3, minio, profile, tmp_path, seconds
):
    old = issue_session(minio, tmp_path / "keys", seconds)
    profile(f'[profile team]\ncredential_process = cat "{tmp_path}/keys"\n')
    content = small_recipe(storage={"cache_size": 0})
    with feedline.Loader(content, data=f"s3://data/{SHARDS}") as loader:
        len(loader)
        new = issue_session(minio, tmp_path / "keys", 900)
        if seconds == 900:
            expired = Reply(400, body=b"<Error><Code>ExpiredToken</Code></Error>")
            s3.rule = lambda r: expired if r.headers["x-amz-security-token"] == old else None
        assert batches_of(loader) == run_epoch(f"{site}/{SHARDS}")
        wait_until(lambda: list(loader) and s3.requests[-1].headers["x-amz-security-token"] == new)
