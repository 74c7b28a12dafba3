"""python -m tests.engines.clickhouse_http PORT PASSWORD serves chDB on loopback.

chDB is ClickHouse without its server, so this stands in for the HTTP interface, and no more of it
than clickhouse-connect uses: a query in the URL or the body, settings, and one user.
"""

import base64
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import chdb

_NOT_SETTINGS = {"query", "query_id", "session_id", "database", "wait_end_of_query"}
_NOT_SETTINGS |= {"client_protocol_version"}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    login = ""
    #: The connection of each query that is running, by its id.
    running = {}  # noqa: RUF012

    def do_POST(self):
        options = dict(parse_qsl(urlsplit(self.path).query))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        if self.headers.get("Authorization") != self.login:
            return self.reply(403, b"Code: 516. DB::Exception: Authentication failed.")
        try:
            return self.reply(200, self.answer(f"{options.get('query', '')}\n{body}", options))
        except RuntimeError as error:
            return self.reply(500, str(error).encode())

    do_GET = do_POST  # noqa: N815

    def answer(self, sql, options):
        if sql.strip().startswith("kill query"):  # chDB gives queries ids of its own
            if connection := self.running.get(sql.split("'")[1]):
                connection.interrupt()
            return b""
        with chdb.connect() as connection:
            for name in options.keys() - _NOT_SETTINGS:
                connection.query(f"set {name} = '{options[name]}'")
            self.running[options.get("query_id")] = connection
            try:
                return connection.query(sql, "TabSeparated").bytes()
            finally:
                self.running.pop(options.get("query_id"), None)

    def reply(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        if status != 200:
            self.send_header("X-ClickHouse-Exception-Code", "1")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    port, password = sys.argv[1:]
    Handler.login = "Basic " + base64.b64encode(f"analyst:{password}".encode()).decode()
    # The tables last as long as one connection does.
    with chdb.connect(), ThreadingHTTPServer(("127.0.0.1", int(port)), Handler) as server:
        print("ready", flush=True)
        server.serve_forever()
