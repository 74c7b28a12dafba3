"""Prints a study's tables, and finds the public data."""

import math
import os
import sys
from pathlib import Path

import numpy as np

ALPHA = 0.05


def share(hits):
    """A rate in percent, with its simulation standard error."""
    return with_error(np.mean(hits), len(hits))


def with_error(rate, draws):
    return f"{100 * rate:.1f} ± {100 * math.sqrt(rate * (1 - rate) / draws):.1f}"


def average(values, digits=1):
    error = np.std(values, ddof=1) / math.sqrt(len(values))
    return f"{np.mean(values):.{digits}f} ± {error:.{digits}f}"


def table(title, header, rows):
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def public(name):
    folder = os.environ.get("LIFTWISE_REFERENCE_DATA")
    if not folder:
        sys.exit("Set LIFTWISE_REFERENCE_DATA to the folder of public data sets.")
    return Path(folder) / name
