"""python -m studies.benchmarks.page [MEGABYTES] times `liftwise serve` as Chromium sees it.

It needs Playwright, and Chromium on the path. The CSV has 200 MB unless told otherwise.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

STARTS, KEYS = 5, 30
FLAGS = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
#: Each calculator, the box that is typed in, and the boxes that are ticked first.
CALCULATORS = {
    "significance": ("significance", "f-treatment-2", []),
    "size": ("size", "f-per_week", []),
    "size, monitored": ("size", "f-per_week", ["f-monitor"]),
}
# Milliseconds from a key until the sentence has changed, and until the chart is in place.
TYPE = """async ([id, value]) => {
    const changes = (element) => new Promise((done) => {
        new MutationObserver(() => done(performance.now())).observe(element, { attributes: true });
    });
    const box = document.getElementById(id), start = performance.now();
    box.value = value;
    box.dispatchEvent(new Event("input", { bubbles: true }));
    const ends = [changes(document.getElementById("verdict")), changes(box.form)];
    return (await Promise.all(ends)).map((end) => end - start);
}"""
# In a process of its own, since on Linux a child starts with its parent's peak memory.
WRITE = """
import sys, pyarrow as pa, pyarrow.csv
from liftwise.demos.ab import simulate_checkout
columns = simulate_checkout(int(sys.argv[2]) * 19_400, 0.01, seed=0)
pa.csv.write_csv(pa.table(columns), sys.argv[1], pa.csv.WriteOptions(quoting_style="none"))
"""


@contextmanager
def serving():
    command = [sys.executable, "-m", "liftwise", "serve", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            yield server, server.stdout.readline().decode().strip()
        finally:
            server.terminate()


def first_page(page):
    seconds = []
    for _ in range(STARTS):
        start = time.perf_counter()
        with serving() as (_, link):
            page.goto(link)
            seconds.append(time.perf_counter() - start)
    print(f"First page: {statistics.median(seconds):.2f} s, the median of {STARTS} starts")


def calculators(page):
    with serving() as (_, link):
        for title, (name, box, ticks) in CALCULATORS.items():
            page.goto(link.replace("/?", f"/calculators/{name}?"))
            for tick in ticks:
                page.check(f"#{tick}")
            page.wait_for_selector("form:not([aria-busy=true])")
            times = [page.evaluate(TYPE, [box, 9000 + 311 * key]) for key in range(KEYS)]
            sentence, chart = (
                f"{statistics.median(part):.0f} ms (at most {max(part):.0f})"
                for part in zip(*times, strict=True)
            )
            print(f"Calculator, {title}: the sentence in {sentence}, the chart in {chart}")


def large_file(page, megabytes):
    with tempfile.TemporaryDirectory(prefix="liftwise-bench-") as folder:
        path = Path(folder, "checkout.csv")
        subprocess.run([sys.executable, "-c", WRITE, path, str(megabytes)], check=True)
        with serving() as (server, link):
            page.goto(link)
            start = time.perf_counter()
            page.set_input_files("#files", path)
            page.get_by_role("button", name="Analyse", exact=True).click()
            title = page.locator(".subject").text_content()
            seconds = time.perf_counter() - start
            server.terminate()
            peak = os.wait4(server.pid, 0)[2].ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        size = path.stat().st_size / 1e6
    print(f"A CSV of {size:.0f} MB, as suggested ({title}): {seconds:.1f} s, {peak / 1e6:.0f} MB")


def main(megabytes=200):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        page = browser.new_page()
        page.set_default_timeout(600_000)
        first_page(page)
        calculators(page)
        large_file(page, int(megabytes))


if __name__ == "__main__":
    main(*sys.argv[1:])
