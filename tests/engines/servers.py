"""PostgreSQL, ClickHouse and Trino servers of the tests' own, on loopback."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

PASSWORD = "correct-horse"
# Short runs are over before the optimising compiler pays for itself. Without it the JVM keeps
# only 48 MB for compiled code, which generated classes fill, and then exits.
QUICK_JVM = ("-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=1g", "-XX:+UseSerialGC")
_LONGEST_START = 600  # seconds, on a busy machine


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
        server.run("pg_ctl", "start", "-w", "-t", str(_LONGEST_START), "-l", "log", "-o", options)
        try:
            yield server
        finally:
            server.stop()


@dataclass(frozen=True)
class ClickHouseServer:
    port: int

    @property
    def url(self):
        return f"clickhouse://analyst:{PASSWORD}@127.0.0.1:{self.port}/default"

    def connect(self):
        import clickhouse_connect

        return clickhouse_connect.get_client(dsn=self.url)

    def query(self, sql):
        with closing(self.connect()) as client:
            return client.command(sql)


@contextmanager
def clickhouse_server():
    server = ClickHouseServer(free_port())
    command = [sys.executable, "-m", "tests.engines.clickhouse_http", str(server.port), PASSWORD]
    with subprocess.Popen(
        command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE
    ) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            yield server
        finally:
            process.kill()


@dataclass(frozen=True)
class TrinoServer:
    port: int
    pid: int

    @property
    def url(self):
        return f"trino://analyst@127.0.0.1:{self.port}/memory/default"

    def connect(self, **options):
        from trino import dbapi

        place = {"catalog": "memory", "schema": "default", "timezone": "America/New_York"}
        return dbapi.connect("127.0.0.1", self.port, "analyst", **(place | options))

    def run(self, sql):
        with self.connect() as connection:
            return connection.cursor().execute(sql).fetchall()


@contextmanager
def trino_server(jvm=QUICK_JVM, heap_gb=4):
    """From conda-forge's trino-server, in the folder that `make test-engines` names."""
    prefix = Path(os.environ.get("TRINO_PREFIX", ".trino")).resolve()
    home = prefix / "opt" / "trino-server"
    assert home.is_dir(), f"no Trino in {prefix}: run `make test-engines`, or set TRINO_PREFIX"
    with tempfile.TemporaryDirectory(prefix="liftwise-trino-") as name:
        folder, port = Path(name), free_port()
        _configure_trino(folder, home, port, heap_gb)
        command = [prefix / "bin" / "java", f"-Xmx{heap_gb}g", "-Xss4m", *jvm]
        command += ["-Djdk.attach.allowAttachSelf=true", "-Dconfig=etc/config.properties"]
        command += ["-cp", home / "lib" / "*", "io.trino.server.TrinoServer"]
        with (folder / "log").open("w") as log:
            process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        try:
            server = TrinoServer(port, process.pid)
            _wait_for_trino(server, process, folder / "log")
            yield server
        finally:
            process.kill()
            process.wait()


def _configure_trino(folder, home, port, heap_gb):
    settings = {
        "node.environment": "tests",
        "node.bind-ip": "127.0.0.1",
        "node.internal-address": "127.0.0.1",
        "http-server.http.port": port,
        "http-server.log.enabled": "false",
        "discovery.uri": f"http://127.0.0.1:{port}",
        "web-ui.enabled": "false",
        "plugin.dir": folder / "plugin",
        # It keeps the plans of past queries in memory.
        "query.max-history": 10,
        "query.min-expire-age": "30s",
        "query.max-length": 50_000_000,
        "query.max-memory-per-node": f"{heap_gb // 2}GB",
        # A busy machine must not pass for a node that has failed.
        "failure-detector.enabled": "false",
        "query.client.timeout": "30m",
        "sql.forced-session-time-zone": "America/New_York",
    }
    for path in ("etc/catalog", "plugin"):
        (folder / path).mkdir(parents=True)
    # Only the one plugin, as loading them all is slow.
    (folder / "plugin" / "memory").symlink_to(home / "plugin" / "memory")
    lines = "".join(f"{name}={value}\n" for name, value in settings.items())
    (folder / "etc/config.properties").write_text(lines)
    memory = f"connector.name=memory\nmemory.max-data-per-node={heap_gb // 2}GB\n"
    (folder / "etc/catalog/memory.properties").write_text(memory)


def _wait_for_trino(server, process, log):
    """Until it can store a row: it answers queries some time before it has found its own node."""
    from trino import exceptions

    deadline = time.monotonic() + _LONGEST_START
    while process.poll() is None and time.monotonic() < deadline:
        if "SERVER STARTED" in log.read_text():
            try:
                server.run("drop table if exists ready")
                server.run("create table ready as select 1 as one")
                if server.run("select count(*) from ready group by one") == [[1]]:
                    return
            except (exceptions.Error, exceptions.HttpError):
                pass
        time.sleep(0.5)
    raise RuntimeError(f"Trino did not start:\n{log.read_text()[-4000:]}")
