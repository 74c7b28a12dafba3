"""An option that takes one value. Click would keep the last of several, and say nothing."""

from collections.abc import Sequence
from typing import Any

import click


def single_option(names: Sequence[str], **settings: Any) -> click.Option:
    return click.Option(names, multiple=True, callback=_only_value, **settings)


def _only_value(context: click.Context, option: click.Parameter, values: Sequence[Any]) -> Any:
    distinct = list(dict.fromkeys(values))
    if len(distinct) > 1:
        advice = " Join conditions with and." if option.name == "where" else ""
        message = f"{option.opts[0]} takes one value, and was given {len(distinct)}.{advice}"
        raise click.UsageError(message, context)
    return distinct[0] if distinct else None
