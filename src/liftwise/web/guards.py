"""Who may use the page, and what the browser may do with it.

The token travels in every link and not in a cookie, since a browser would send a cookie to every
other port of this machine too.
"""

import re
import secrets
from typing import Any

from flask import Flask, Response, redirect, request, url_for
from flask.typing import ResponseReturnValue

_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'unsafe-inline'; img-src data:; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_FORBIDDEN = (
    "This page opens only from the link that liftwise serve printed, which changes each time it "
    "starts. Paste that whole link into the address bar.\n"
)


class Keys:
    def __init__(self) -> None:
        self.token = secrets.token_urlsafe(24)
        self._tickets: dict[str, bool] = {}

    def ticket(self) -> str:
        """Stands for the token once. Other users can read the command that opens a browser."""
        self._tickets[ticket := secrets.token_urlsafe(24)] = True
        return ticket

    def redeems(self, given: str) -> bool:
        return self._tickets.pop(given, False)

    def opens(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(), self.token.encode())


def guard(app: Flask, keys: Keys) -> None:
    @app.url_defaults
    def add_token(_: str, values: dict[str, Any]) -> None:
        values["token"] = keys.token

    @app.before_request
    def admit() -> ResponseReturnValue | None:
        given = request.args.get("token", "")
        if _is_from_here() and keys.opens(given):
            return None
        if _is_from_here() and keys.redeems(given):
            return redirect(url_for("home.page"))
        # Plain text, since every template has links that hold the token.
        return Response(_FORBIDDEN, 403, mimetype="text/plain")

    @app.after_request
    def restrict(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response


def _is_from_here() -> bool:
    """Another site may point its own name at this machine, or have a browser call it."""
    host = request.headers.get("Host", "")
    return (
        bool(_OWN_HOST.fullmatch(host))
        and request.headers.get("Origin", f"http://{host}") == f"http://{host}"
        and request.headers.get("Sec-Fetch-Site", "none") in ("same-origin", "none")
    )
