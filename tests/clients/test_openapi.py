"""The API keeps to its OpenAPI document, whatever schemathesis sends it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import httpx2

from sayso.node.core.operations import OPERATIONS
from tests.support.processes import STANDINS

# Real ids, so that answers are checked and not only 404s. The inbox must not wait.
CONFIGURATION = """
[parameters]
"path.cell_id" = "{cell}"
"path.finding_id" = "{cell}"
"path.dispute_id" = "{dispute}"
"query.timeout" = 0
"header.Sayso-Agent" = "owner"

# A request can fit the schema and still name no cell, or be past a limit.
[checks.positive_data_acceptance]
expected-statuses = ["2xx", "400", "401", "403", "404", "409", "413"]

# Here a bad item is answered with an error of its own, inside a 200.
[[operations]]
include-operation-id = "add_each"
checks.negative_data_rejection.enabled = false
"""


def test_schemathesis_finds_nothing(processes, tmp_path):
    node = processes.found("a", *STANDINS)
    node.call("add", text="Builds are green", agent="ana", tags=["ci"], metadata={"k": 1})
    cell = node.call("add", text="Builds are not green", agent="ben", wait=True)
    url, token = f"http://{node.call('status')['api']}", (node.path / "token").read_text().strip()
    document = httpx2.get(
        f"{url}/v1/openapi.json", headers={"Authorization": f"Bearer {token}"}, trust_env=False
    ).json()
    assert {each["operationId"] for path in document["paths"].values() for each in path.values()} > OPERATIONS.keys()
    (tmp_path / "openapi.json").write_text(json.dumps(document))
    (tmp_path / "schemathesis.toml").write_text(
        CONFIGURATION.format(cell=cell["id"], dispute=cell["disputes"][0]["id"])
    )
    command = [Path(sys.executable).with_name("st"), "run", "openapi.json", "--url", url, "--no-color", "--seed", "1"]
    command += ["-H", f"Authorization: Bearer {token}", "--max-examples", "10", "--phases", "coverage,fuzzing"]
    command += ["--exclude-operation-id-regex", "^stream_", "--warnings", "off", "--no-shrink"]
    run = subprocess.run(command, cwd=tmp_path, env=os.environ | {"NO_PROXY": "*"}, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-20_000:]
    assert f"Tested: {len(OPERATIONS)}" in run.stdout
    assert "Traceback" not in node.log.read_text()
