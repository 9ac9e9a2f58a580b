"""A folder that keeps outcomes and programs from one run to the next."""

import json
from dataclasses import asdict
from pathlib import Path

from .cases import Difference, Outcome


class Store:
    def __init__(self, folder):
        self.folder = Path(folder).absolute()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.file = self.folder / "outcomes.jsonl"

    def add(self, outcome):
        with self.file.open("a") as file:
            file.write(json.dumps(asdict(outcome)) + "\n")

    def outcomes(self):
        """The latest of each case. One of a plain mode voids the earlier ones that were derived from it."""
        by_plain_case = {}
        for line in self.file.read_text().splitlines() if self.file.exists() else []:
            fields = json.loads(line)
            fields["differences"] = tuple(Difference(*pair) for pair in fields["differences"])
            outcome = Outcome(**fields | {"targets": tuple(fields["targets"])})
            mode, _, suffix = outcome.mode.partition("@")
            earlier = by_plain_case.get((outcome.operator, mode), {}) if suffix else {}
            by_plain_case[outcome.operator, mode] = earlier | {suffix: outcome}
        return [outcome for group in by_plain_case.values() for outcome in group.values()]

    def programs_file(self, operator, mode):
        return self.folder / "programs" / mode / f"{operator}.json"

    def keep_programs(self, operator, mode, texts):
        file = self.programs_file(operator, mode)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(texts))

    def programs(self, operator, mode):
        file = self.programs_file(operator, mode)
        return json.loads(file.read_text()) if file.exists() else []
