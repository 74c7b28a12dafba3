"""The list that `make safeguards` works through still matches the source."""

from studies.safeguards import RULES, SOURCE


def test_each_listed_rule_stands_once_in_its_file():
    counts = {name: (SOURCE / file).read_text().count(text) for file, name, text, *_ in RULES}
    assert counts == dict.fromkeys(counts, 1)
