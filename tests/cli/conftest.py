import os
import subprocess
import sys

import pytest


@pytest.fixture
def cli(tmp_path):
    """Runs the command in an empty folder, with no kubeconfig to be found unless one is given."""

    def run(*arguments, **environment):
        env = {key: value for key, value in os.environ.items() if not key.startswith("KUBERNETES_")}
        env.update({"KUBECONFIG": str(tmp_path / "none"), **environment})
        command = [sys.executable, "-m", "setpoint", *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=230)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run
