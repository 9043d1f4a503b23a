"""The official MCP conformance scenarios that fit a product. The others need fixture tools, prompts or resources."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.servers.process import program

# Each scenario, with its checks that ask for what only a test server has.
SCENARIOS = {
    "server-initialize": set(),
    "ping": set(),
    "tools-list": set(),
    "resources-list": set(),
    "sep-2164-resource-not-found": set(),
    "dns-rebinding-protection": set(),
    "http-header-validation": set(),
    # These two call a tool named test_missing_capability.
    "server-stateless": {"sep-2575-server-rejects-undeclared-capability", "sep-2575-missing-capability-http-400"},
    "caching": set(),
}


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_scenario(api, scenario, tmp_path):
    tool = [program("node"), "--import", Path(__file__).with_name("with_token.mjs"), program("conformance")]
    done = subprocess.run(
        [*tool, "server", "--url", f"{api.url}/mcp", "--scenario", scenario, "--output-dir", tmp_path],
        env={**os.environ, "TOKEN": api.token},
        capture_output=True,
        text=True,
        check=False,
    )
    checks = [check for file in tmp_path.glob("*/checks.json") for check in json.loads(file.read_text())]
    assert any(check["status"] == "SUCCESS" for check in checks), done.stdout + done.stderr
    assert {check["id"] for check in checks if check["status"] == "FAILURE"} <= SCENARIOS[scenario], done.stdout
