"""The real kubectl, since it is Go's YAML reader that the output must satisfy."""

import subprocess

from setpoint.testing._binaries import find


def kubectl(cluster, *arguments, stdin=None):
    cache = cluster.kubeconfig.with_name("kubectl-cache")
    command = [find("kubectl"), f"--kubeconfig={cluster.kubeconfig}", f"--cache-dir={cache}", *arguments]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")  # a warning counts too
    return done.stdout
