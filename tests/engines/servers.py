"""A PostgreSQL server of the tests' own, on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

PASSWORD = "correct-horse"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _program(name):
    if found := sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}")):
        return found[-1]
    return Path(subprocess.check_output(["pg_config", "--bindir"], text=True).strip()) / name


@dataclass(frozen=True)
class PostgresServer:
    folder: Path
    port: int
    #: The server refuses to run as root.
    user: str | None

    @property
    def url(self):
        return f"postgresql://analyst:{PASSWORD}@127.0.0.1:{self.port}/postgres"

    def run(self, program, *arguments, check=True):
        command = [_program(program), "-D", self.folder / "data", *arguments]
        subprocess.run(
            command, user=self.user, cwd=self.folder, check=check, stdout=subprocess.PIPE
        )

    def stop(self):
        self.run("pg_ctl", "stop", "-m", "immediate", check=False)


@contextmanager
def postgres_server():
    with tempfile.TemporaryDirectory(prefix="liftwise-postgres-") as name:
        server = PostgresServer(Path(name), free_port(), "nobody" if os.geteuid() == 0 else None)
        (server.folder / "password").write_text(PASSWORD)
        if server.user:
            for path in (server.folder, server.folder / "password"):
                shutil.chown(path, server.user)
        login = ["-U", "analyst", "-A", "scram-sha-256", "--pwfile", "password"]
        server.run("initdb", *login, "-E", "UTF8", "--locale", "C.UTF-8", "--no-sync")
        # A zone with daylight saving, so that any dependence on it shows.
        options = (
            f"-p {server.port} -h 127.0.0.1 -c unix_socket_directories= -c fsync=off "
            "-c timezone=America/New_York"
        )
        server.run("pg_ctl", "start", "-w", "-l", "log", "-o", options)
        try:
            yield server
        finally:
            server.stop()
