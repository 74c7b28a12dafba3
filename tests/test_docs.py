"""Every Python and shell block in the docs runs, page by page, in a folder of its own.

Output that a page shows, in an `output` block or in a comment after `print`, is compared.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def run_shell(script):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        ["sh", "-e", "-c", script], env={**os.environ, "PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.docs
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names, printed = {}, ""
    for language, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            printed += (own := capsys.readouterr().out)
            numbers = [float(word) for word in re.findall(r"^-?\d+\.\d+$", own, re.MULTILINE)]
            for shown in re.findall(r"^print\(.*\)  # (\S+)$", code, re.MULTILINE):
                assert shown in [f"{number:.{len(shown.split('.')[1])}f}" for number in numbers]
        elif language == "sh":
            printed += run_shell(code)
        elif language == "output":
            assert code in printed
        elif named := re.match(r"# (\S+\.toml)\n", code):
            Path(named[1]).write_text(code, encoding="utf-8")


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
