"""python -m studies.safeguards [WORD ...] switches off each tuned rule and runs its tests.

It names the rules whose tests still pass, and exits with status 1 if there are any. Words choose
the rules whose file or name holds one of them.

The files in studies/rules list the rules by source file. `tests` is the folder or file under tests/
that guards it. Each rule has a name, its text in the source, and the text that switches it off.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parent.parent
SOURCE = ROOT / "src" / "liftwise"
RULES = [
    (file, name, *texts, rules["tests"])
    for listing in sorted((ROOT / "studies" / "rules").glob("*.toml"))
    for file, rules in tomllib.loads(listing.read_text()).items()
    for name, texts in rules.items()
    if name != "tests"
]
TESTS_FAILED = 1
_FIRST = ("test_safeguards", "test_spoilt", "test_trust")


@contextmanager
def switched_off(file, on, off):
    """The environment in which Python imports a copy of liftwise without this rule."""
    with tempfile.TemporaryDirectory() as folder:
        changed = shutil.copytree(SOURCE, Path(folder) / "liftwise") / file
        changed.write_text(changed.read_text().replace(on, off))
        yield {**os.environ, "PYTHONPATH": folder}


def is_missed(rule):
    file, name, on, off, place = rule
    place = ROOT / "tests" / place
    tests = [place] if place.is_file() else place.glob("test_*.py")
    tests = sorted(tests, key=lambda path: path.stem not in _FIRST)
    with switched_off(file, on, off) as environment:
        command = [sys.executable, "-m", "pytest", "-x", "-q", "-p", "no:cacheprovider", *tests]
        status = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True).returncode
    if status != TESTS_FAILED:
        print(f"No test fails without {name} ({file}).", flush=True)
    return status != TESTS_FAILED


def main(words):
    chosen = [rule for rule in RULES if any(word in " ".join(rule[:2]) for word in words or [""])]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        missed = sum(pool.map(is_missed, chosen))
    print(f"{len(chosen) - missed} of {len(chosen)} rules have a test that fails without them.")
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
