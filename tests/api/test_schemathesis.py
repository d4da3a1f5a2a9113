"""Requests that schemathesis makes up from the OpenAPI file get no 5xx, and replies that fit the file."""

import os
import subprocess
import sys

from app.config import Config
from tests.service import running

# Most routes are aimed at a collection that takes nearly any series, so that they get past their first refusal.
# positive_data_acceptance is off: the file cannot say that `values` must fit the collection, or `params` the measure.
SETTINGS = """
seed = {seed}
headers = {{ Authorization = "Bearer first" }}
generation = {{ max-examples = {examples}, database = "none" }}
suppress-health-check = ["all"]
request-timeout = 120
checks = {{ max_response_time = 120 }}

[[operations]]
include-path-regex = "/(append|subsequences)$"
parameters = {{ "path.name" = "recordings" }}

[[operations]]
include-path-regex = "[{{]name[}}]/"
exclude-path-regex = "/(append|subsequences)$"
parameters = {{ "path.name" = "c" }}
"""


def test_no_server_error_and_no_mismatch(tmp_path):
    """For a deeper search, set FUZZ_EXAMPLES and FUZZ_SEED."""
    settings = SETTINGS.format(seed=os.environ.get("FUZZ_SEED", 0), examples=os.environ.get("FUZZ_EXAMPLES", 15))
    (tmp_path / "schemathesis.toml").write_text(settings)
    with running(Config(data_dir=tmp_path / "data", api_key="first")) as service:
        service.http.headers["Authorization"] = "Bearer first"
        series = {name: [ord(name), 50, 0, 49.5] for name in "a012"}
        service.fill("c", series, list("AABB"), lengths="resample", missing="interpolate")
        service.fill("recordings", series, lengths="any")
        service.result("c/tune")
        command = [sys.executable, "-m", "schemathesis.cli", "run", str(service.http.base_url.join("/openapi.json"))]
        options = ["--checks=all", "--exclude-checks=positive_data_acceptance", "--phases=examples,coverage,fuzzing"]
        variables = os.environ | {"PYTHONHASHSEED": "0"}  # the seed does not reach the order of sets
        run = subprocess.run([*command, *options], cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout + run.stderr
        print(run.stdout)
        assert service.metric("wavekin_requests_total", status="200") > 200
        service.run_jobs("import", "evaluate", "cluster")
        failed = service.get("/v1/jobs", state="failed", limit=1000)["jobs"]
        assert not [job for job in failed if job["error"]["code"] == "job_failed"]
