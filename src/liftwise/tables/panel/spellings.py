"""Finds units of a panel whose names differ only in how they are typed, as Lyon and LYON do."""

from collections import defaultdict
from unicodedata import normalize

from liftwise.tables.panel.cells import Cells


def find_respellings(cells: Cells, rows: int) -> dict[str, str]:
    """For each other spelling of a unit, the one that has the most periods."""
    names = cells.names.tolist()
    keys = [" ".join(normalize("NFKC", name).casefold().split()).rstrip(".") for name in names]
    if len(set(keys)) == len(keys):
        return {}
    places = defaultdict(list)
    for place, key in enumerate(keys):
        places[key].append(place)
    groups = [group for group in places.values() if len(group) > 1]
    # Codes such as a0Bx and A0bX are told apart by their case. So are two units that each have
    # their own row for a period.
    is_coded = any(sum(not _is_usual_case(names[n]) for n in group) > 1 for group in groups)
    if is_coded:
        return {}
    if rows == cells.present.sum():
        groups = [group for group in groups if cells.present[group].sum(axis=0).max() == 1]
    respellings: dict[str, str] = {}
    for group in groups:
        usual = max(group, key=lambda place: (cells.present[place].sum(), names[place].istitle()))
        respellings |= {names[place]: names[usual] for place in group if place != usual}
    return respellings


def _is_usual_case(name: str) -> bool:
    return name in (name.lower(), name.upper(), name.title(), name.capitalize())
