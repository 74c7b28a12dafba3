"""python -m studies.calibration [TOPIC ...] runs those topics, or all of them.

Each topic's tables are printed, and replace those in `results` beside this file.
"""

import subprocess
import sys
from pathlib import Path

TOPICS = (
    "randomized",
    "adjustment",
    "learner",
    "traps",
    "spoilt",
    "clusters",
    "published",
    "monitoring",
    "decisions",
    "effects",
    "triggers",
    "did",
    "switchback",
    "markets",
    "accidents",
    "matching",
    "campaigns",
    "surrogate",
    "planning",
    "review",
    "overlaps",
)

RESULTS = Path(__file__).with_name("results")


def run(topic):
    """Whether it ran to its end."""
    done = subprocess.run(
        [sys.executable, "-m", f"studies.calibration.{topic}"], stdout=subprocess.PIPE, text=True
    )
    print(done.stdout, flush=True)
    if not done.returncode:
        heading = f"# {topic.capitalize()}\n\nFrom `make calibration ONLY={topic}`.\n"
        (RESULTS / f"{topic}.md").write_text(heading + done.stdout, encoding="utf-8")
    return not done.returncode


RESULTS.mkdir(exist_ok=True)
if failed := [topic for topic in sys.argv[1:] or TOPICS if not run(topic)]:
    sys.exit(f"These failed: {', '.join(failed)}")
