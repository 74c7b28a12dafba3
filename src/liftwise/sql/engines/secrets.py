"""A database URL's password: where it is sent, and how it is kept out of errors."""

import re
from collections.abc import Iterable
from urllib.parse import SplitResult, unquote, urlsplit

from liftwise.errors import InputError
from liftwise.specs.spelling import without_password


def secrets_in(url: str) -> list[str]:
    """The words of a URL that are missing from the form that is safe to show."""
    shown = set(re.split(r"[:/@?&;=#]", without_password(url)))
    hidden = set(re.split(r"[:/@?&;=#]", url)) - shown - {"", "password", "token"}
    return list(hidden | set(map(unquote, hidden)))


def scrubbed(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", text)
    return text


def split_url(url: str, variable: str) -> SplitResult:
    """Refuses a URL in which part of the password would be taken for the host, and looked up."""
    try:
        parts = urlsplit(url)
        is_clear = parts.hostname and parts.port != 0 and url.count("@") == parts.netloc.count("@")
    except ValueError:  # its message would quote the password
        is_clear = False
    if not is_clear:
        raise InputError(
            "The database URL has no host, a port that is no number, or @, /, ? or # in its user "
            f"name or password. Write those as %40 and %2F, %3F and %23, or set {variable}."
        )
    return parts
