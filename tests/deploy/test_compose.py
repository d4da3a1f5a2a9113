"""docker-compose.yml, as far as it can be tested without a Docker engine."""

import json
import os
import re
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import tempfile
import tomllib
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path

import httpx
import numpy as np
import obstore
import psutil
import psycopg
import pytest
from obstore.store import S3Store

from tests.deploy.stack import ROOT, Stack, image_variables, model
from tests.disks import mounted
from tests.programs import needed
from tests.service import Service, client

CLUSTER = {"WAVEKIN_RAY_ADDRESS": "ray-head:6379"}


@pytest.fixture
def services():
    return model("--profile=cluster", **CLUSTER)["services"]


def test_only_the_api_can_be_reached_and_only_from_this_machine(services):
    published = [(name, port["host_ip"]) for name, one in services.items() for port in one.get("ports", ())]
    assert published == [("api", "127.0.0.1")]
    assert model()["networks"]["inner"]["internal"]
    assert [name for name, one in services.items() if list(one["networks"]) != ["inner"]] == ["api"]


def test_no_secret_is_given_and_each_service_mounts_only_its_own(services):
    for name, service in services.items():
        mounts = {mount["target"]: mount for mount in service["volumes"]}
        assert {mount["type"] for mount in mounts.values()} == {"volume"}
        for variable, value in service.get("environment", {}).items():
            assert not re.search(r"//[^/]*:[^/]*@", value)
            if re.search("KEY|PASSWORD|TOKEN", variable) and value != "/dev/null":
                assert variable.endswith(("_FILE", "_PATH"))
                assert mounts[str(Path(value).parent)]["read_only"]
        assert ("/run/secrets/admin" in mounts) == (name in ("secrets", "api"))
    # Docker gives a new volume the owner of the image's folder, and to root if there is none.
    for mount in services["secrets"]["volumes"]:
        assert mount["target"] in re.search(r"install -d -o wavekin(.*\\\n)*.*", (ROOT / "Dockerfile").read_text())[0]


def test_images_are_pinned_and_lasting_services_are_watched(services):
    images = [one["image"] for one in services.values() if "build" not in one]
    for image in [*images, re.search("ARG BASE=(.*)", (ROOT / "Dockerfile").read_text())[1]]:
        assert re.search(r":\d+\.\d+", image)
    for name in ("postgres", "s3", "api", "worker"):
        assert services[name]["restart"] == "unless-stopped"
        assert services[name]["healthcheck"]["test"]
    kernels = Path(image_variables()["NUMBA_CACHE_DIR"])
    for name in ("api", "worker"):
        assert any(kernels.is_relative_to(mount["target"]) for mount in services[name]["volumes"])
    assert [name for name, one in services.items() if one.get("build", {}).get("target") == "worker"] == ["worker"]


def test_ray_comes_only_when_asked_for_and_with_a_token(services):
    plain = model()["services"]
    assert services.keys() - plain.keys() == {"ray-head", "ray-node"}
    assert not plain["api"]["build"]["args"]["EXTRAS"]
    for name in ("api", "worker", "ray-head", "ray-node"):
        assert services[name]["build"]["args"]["EXTRAS"] == "cluster"
        assert (
            services[name]["environment"].items() >= {"RAY_AUTH_MODE": "token", "RAY_USAGE_STATS_ENABLED": "0"}.items()
        )


def test_a_server_ends_with_its_ray_node(services, tmp_path):
    (tmp_path / "ray").symlink_to(shutil.which("false"))
    command = [*services["worker"]["entrypoint"], "sleep", "60"]
    ended = subprocess.run(command, env=CLUSTER | {"PATH": f"{tmp_path}:{os.defpath}"})
    assert ended.returncode == -signal.SIGTERM


def test_the_build_is_sent_all_that_the_wheel_needs():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wanted = {*project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"], project["project"]["readme"]}
    assert wanted <= set(re.findall("^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))


@contextmanager
def new_stack(**variables):
    if sys.platform != "linux":
        pytest.skip("only Linux has many loopback addresses")
    with tempfile.TemporaryDirectory(prefix="wavekin-stack-") as top, closing(Stack(Path(top), **variables)) as stack:
        yield stack


@pytest.fixture
def stack():
    with new_stack(WAVEKIN_ALLOW_UNSYNCED="true") as stack:  # temporary folders may be on any file system
        yield stack


def greets(address, port, seconds):
    """Whether a server of HTTP/2, and so of gRPC, lets a client without TLS begin."""
    with socket.create_connection((address, port), seconds) as line, suppress(TimeoutError, ConnectionError):
        line.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        return line.recv(9)[3:4] == b"\x04"  # a SETTINGS frame
    return False


def admin_key(stack):
    shown = re.search(r"docker compose exec api (.*?)  ", (ROOT / "docker-compose.yml").read_text())[1]
    return stack.execute("api", *shown.split()).decode().strip()


def bearing(stack, key):
    return client(f"http://{stack.address['api']}:8000", headers={"Authorization": f"Bearer {key}"})


def test_the_stack_starts_from_nothing_serves_and_moves_to_a_new_one(stack, tmp_path):
    np.save(file := tmp_path / "walks.npy", series := np.random.default_rng(0).normal(size=(300, 64)).cumsum(1))
    stack.up("api", "worker")
    first_key, url = admin_key(stack), f"http://{stack.address['api']}:8000"

    assert httpx.get(f"{url}/v1/collections", timeout=120).status_code == 401
    assert httpx.get(f"http://{stack.address['s3']}:8333/wavekin", timeout=120).status_code == 403
    with pytest.raises(psycopg.OperationalError, match="password"):
        psycopg.connect(host=stack.address["postgres"], user="wavekin", password="wavekin")
    listening = [one.laddr for one in psutil.Process(stack.processes["s3"].pid).net_connections() if not one.raddr]
    assert {port for address, port in listening if address == stack.address["s3"]} == {8333, 18333}
    assert greets(*next(one for one in listening if one.port == 18888), 120)  # the filer, inside its container
    assert not greets(stack.address["s3"], 18333, 2)
    with socket.create_connection((stack.address["s3"], 18333), timeout=2) as line:
        with pytest.raises(OSError) as refused:
            ssl.create_default_context().wrap_socket(line, server_hostname="s3")
        assert not isinstance(refused.value, ssl.SSLCertVerificationError)  # it has no certificate to show

    job = json.loads(stack.execute("api", "wavekin", "import", "walks", str(file), "--url", url, "--json"))
    assert job["state"] == "succeeded"
    with bearing(stack, first_key) as http:
        reader = Service(None, http).post("/v1/keys", role="read")["key"]
    backup = stack.execute("api", "wavekin", "backup", "-")

    assert stack.stop("api", "worker") == [0, 0]
    stack.run("secrets", *stack.services["secrets"]["command"])
    assert admin_key(stack) == first_key
    assert not [name for name in stack.services if first_key in stack.log(name)]
    assert stack.stop("s3", "postgres") == [0, 0]
    stack.close()

    stack.run("migrate", "wavekin", "restore", "-", input=backup)
    stack.up("api")
    assert admin_key(stack) != first_key
    with bearing(stack, reader) as http:
        assert Service(None, http).nearest("walks", series[7], k=1) == [("walks-7", 0)]
    with bearing(stack, first_key) as http:
        assert http.get("/v1/collections").status_code == 401


def bucket_of(stack):
    key_id, key = ((stack.volume("s3-secret") / name).read_text().strip() for name in ("key-id", "key"))
    config = {"endpoint": f"http://{stack.address['s3']}:8333", "access_key_id": key_id, "secret_access_key": key}
    return S3Store("wavekin", config=config, client_options={"allow_http": True})


def test_blobs_outlast_a_power_cut(tmp_path):
    """The disk is a file, so a copy of that has what had reached the disk, and nothing of what Linux held for it."""
    disk, after_the_cut, rng = tmp_path / "disk", tmp_path / "after", np.random.default_rng(0)
    blobs = {"in-parts": rng.bytes(12 << 20), "whole": rng.bytes(1 << 20), "tiny": b"bytes"}
    subprocess.run([needed(shutil.which("mkfs.ext4"), "`apt install e2fsprogs`"), "-q", disk, "256M"], check=True)
    with new_stack() as stack:
        with mounted(stack.volume("s3"), "-o", "loop,commit=600", disk):
            stack.up("s3")
            for key, content in blobs.items():
                obstore.put(bucket_of(stack), key, content)
            stack.processes["s3"].send_signal(signal.SIGSTOP)
            subprocess.run(["cp", disk, after_the_cut], check=True)
            stack.kill("s3", "s3-volume")
        with mounted(stack.volume("s3"), "-o", "loop", after_the_cut):
            stack.up("s3")
            assert [
                key for key, content in blobs.items() if obstore.get(bucket_of(stack), key).bytes() != content
            ] == []


@pytest.mark.parametrize("allowed", ["", "true"])
def test_a_volume_that_cannot_sync_is_refused_unless_that_is_allowed(allowed):
    with new_stack(WAVEKIN_ALLOW_UNSYNCED=allowed) as stack, mounted(stack.volume("s3"), "-t", "tmpfs", "tmpfs"):
        with nullcontext() if allowed else pytest.raises(AssertionError):
            stack.up("s3-volume")
        assert "a power cut could lose blobs" in stack.log("s3-volume")
