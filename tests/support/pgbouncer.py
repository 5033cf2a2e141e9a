"""A throwaway PgBouncer on loopback, with its default settings apart from the mode."""

import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

from sectionbot.demo.processes import free_port


@contextmanager
def pgbouncer(postgres, url, mode, *settings):
    """Gives the URL of the same database through the pooler, and the pooler's log file."""
    program = shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")
    if not program:
        raise RuntimeError("The tests need PgBouncer: scripts/test installs it.")
    port = free_port()
    config, users, log = (postgres.folder / f"pgbouncer-{port}.{kind}" for kind in ("ini", "users", "log"))
    users.write_text('"postgres" ""\n')
    lines = [
        "[databases]",
        f"* = host=127.0.0.1 port={postgres.port}",
        "[pgbouncer]",
        "listen_addr = 127.0.0.1",
        f"listen_port = {port}",
        "unix_socket_dir =",
        "auth_type = trust",
        f"auth_file = {users}",
        f"pool_mode = {mode}",
        *settings,
    ]
    config.write_text("\n".join(lines) + "\n")
    with log.open("w") as output, subprocess.Popen([program, config], user=postgres.user, stderr=output) as process:
        try:
            while not _answers(port):
                assert process.poll() is None, log.read_text()
                time.sleep(0.02)
            yield url.replace(f":{postgres.port}/", f":{port}/"), log
        finally:
            process.kill()


def _answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
