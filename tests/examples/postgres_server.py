"""A real PostgreSQL on loopback, thrown away afterwards."""

import os
import secrets
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from setpoint.testing import _reaper
from setpoint.testing._binaries import POSTGRES, find
from setpoint.testing._cluster import _free_ports

NOBODY = 65534


@contextmanager
def local_postgres():
    """Gives the variables that lead to its superuser."""
    programs = find("postgres", POSTGRES).resolve().parent
    folder, password, [port] = (
        Path(tempfile.mkdtemp(prefix="setpoint-pg-")),
        secrets.token_hex(),
        _free_ports(1),
    )
    how = {"cwd": folder, "stdin": subprocess.DEVNULL, "stderr": subprocess.STDOUT, "start_new_session": True}
    if os.geteuid() == 0:  # which PostgreSQL refuses
        os.chown(folder, NOBODY, NOBODY)
        how.update(user=NOBODY, group=NOBODY, extra_groups=[])
    reaping = [sys.executable, "-I", "-S", _reaper.__file__, folder]
    with (
        subprocess.Popen(reaping, stdin=subprocess.PIPE, bufsize=0, start_new_session=True) as reaper,
        open(folder / "log", "wb") as log,
    ):
        (folder / "password").write_text(password)
        (folder / "password").chmod(0o644)
        init = ["-D", "data", "-U", "admin", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8"]
        made = subprocess.run([programs / "initdb", *init, "--no-locale", "--no-sync"], stdout=log, **how)
        assert made.returncode == 0, (folder / "log").read_text()
        serve = ["-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", "", "-F", "-c", "log_statement=all"]
        with subprocess.Popen([programs / "postgres", *serve], stdout=log, **how) as process:
            reaper.stdin.write(b"+%d\n" % process.pid)
            try:
                while b"ready to accept connections" not in (folder / "log").read_bytes():
                    assert process.poll() is None, (folder / "log").read_text()
                    time.sleep(0.05)
                variables = {
                    "PGHOST": "127.0.0.1",
                    "PGPORT": str(port),
                    "PGUSER": "admin",
                    "PGPASSWORD": password,
                }
                yield variables, folder / "log"
            finally:
                process.send_signal(3)  # SIGQUIT, which ends its backends too
                process.wait()
                reaper.stdin.write(b"-%d\n" % process.pid)
