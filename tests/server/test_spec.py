import subprocess
import sys

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_generated_requests_get_the_replies_that_the_spec_promises(server, tmp_path):
    command = f"run {server.base_url}openapi.json --seed 1 -n 8 --phases examples,fuzzing -c {CHECKS}"
    command += " --request-timeout 120"  # The first tagging embeds the whole vocabulary.
    result = subprocess.run(
        [sys.executable, "-m", "schemathesis.cli", *command.split(), "--suppress-health-check=all"],
        capture_output=True,
        encoding="utf-8",
        cwd=tmp_path,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Tested: 0" not in result.stdout
    assert "Test cases" in result.stdout
