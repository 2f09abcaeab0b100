"""The table of what each image held."""

from collections import Counter

from tests.ram.image import OURS
from tests.ram.markers import CONTENTS, METADATA, WAITING


def by_first(counts):
    places = {}
    for (what, owner), count in sorted(counts.items()):
        places.setdefault(what, []).append(f"{count} {owner}")
    return places


class Report:
    def __init__(self):
        self.images = {}
        self.notes = []
        self.sought = Counter()

    def add(self, title, findings, sought):
        self.images[title] = findings
        self.sought |= sought

    def table(self):
        """Pages with file contents; pages with names, link targets or attributes; keys."""
        row = "{:<34}{:>9}{:>14}{:>16}{:>6}{:>12}".format
        yield row("image", "contents", "names: ours", "names: kernel", "keys", "aeskeyfind")
        for title, found in self.images.items():
            contents, names = (sum(found.pages(each).values()) for each in (CONTENTS, METADATA))
            ours = sum(found.pages(METADATA, OURS).values())
            keys, schedules = found.keys.total(), found.schedules.total()
            yield row(title, contents, ours, names - ours, keys, schedules)

    def details(self):
        for title, found in self.images.items():
            yield f"{title}:"
            for cases in (CONTENTS, METADATA, WAITING):
                for case, places in by_first(found.pages(cases)).items():
                    yield f"    {case:<20}{', '.join(places)}"
            for kind, places in by_first(found.keys).items():
                yield f"    {kind + ' keys':<20}{', '.join(places)}"
            for owner, count in found.schedules.items():
                yield f"    {'key schedules':<20}{count} {owner}"

    def lines(self):
        sought = ", ".join(f"{count} {kind}" for kind, count in self.sought.items())
        return [*self.details(), "", *self.table(), "", f"Keys sought: {sought}", *self.notes]
