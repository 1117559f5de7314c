"""Classifies each pair of outcomes, and prints the result as Markdown."""

from collections import Counter
from dataclasses import dataclass

from jobs import Outcome
from projects import Project

TARGETS = {"namespaces": 0.95, "landlock": 0.90}
EXAMPLES = 3


@dataclass(frozen=True)
class Comparison:
    project: Project
    job: str
    tried: Outcome
    unconfined: Outcome
    follows_explained: bool = False  # then an earlier job left the two sides different trees, and said so

    @property
    def differences(self) -> list[str]:
        found = []
        if self.tried.status != self.unconfined.status:
            found.append(f"exit {self.tried.status}, not {self.unconfined.status}")
        for name, facts in self.unconfined.facts.items():
            expected, got = Counter(facts), Counter(self.tried.facts[name])
            for word, items in (("missing", expected - got), ("extra", got - expected)):
                if items:
                    examples = ", ".join(f"`{item}`" for item in list(items)[:EXAMPLES])
                    found.append(f"{name}: {items.total()} {word} ({examples})")
        return found

    @property
    def verdict(self) -> str:
        if not self.differences:
            return "same"
        return "explained" if self.tried.notices or self.follows_explained else "silent"

    @property
    def noisy(self) -> bool:
        return self.verdict == "same" and bool(self.tried.notices)

    @property
    def flaw(self) -> str | None:
        """Why this job proves nothing: two failures, or two runs of no tests, would look the same."""
        if self.unconfined.status != 0:
            return f"unconfined, {self.job} gave exit {self.unconfined.status}"
        for name, facts in self.unconfined.facts.items():
            if not facts:
                return f"unconfined, {self.job} showed no {name}"
        return None


def show(comparisons: list[Comparison], broken: dict[str, str], target: float) -> bool:
    """Prints the report, and returns whether the target is met."""
    print("| Language | Projects | Jobs | Same | Explained | Silent | Same, with a notice |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for language in dict.fromkeys(each.project.language for each in comparisons):
        _row(language, [each for each in comparisons if each.project.language == language])
    _row("All", comparisons)

    _section("Different", [_describe(each) for each in comparisons if each.differences])
    _section("Same, with a notice", [_describe(each) for each in comparisons if each.noisy])
    _section("Not compared", [f"{name}: {reason}" for name, reason in broken.items()])
    if not comparisons:
        return False

    verdicts = Counter(each.verdict for each in comparisons)
    share = verdicts["same"] / len(comparisons)
    projects = {each.project.name for each in comparisons}
    alike = projects - {each.project.name for each in comparisons if each.differences}
    print(f"\n{share:.1%} of jobs are the same, and {verdicts['silent']} differ in silence.", end=" ")
    print(f"{len(alike)} of {len(projects)} projects are the same in every job.")
    return share >= target and not verdicts["silent"] and not broken


def _row(label: str, group: list[Comparison]) -> None:
    verdicts = Counter(each.verdict for each in group)
    cells = (
        label,
        len({each.project.name for each in group}),
        len(group),
        *(verdicts[verdict] for verdict in ("same", "explained", "silent")),
        sum(each.noisy for each in group),
    )
    print("|", " | ".join(map(str, cells)), "|")


def _describe(each: Comparison) -> str:
    details = "; ".join(each.differences + each.tried.notices[:1])
    return f"{each.project.name} {each.job} ({each.verdict}): {details}"


def _section(title: str, lines: list[str]) -> None:
    if lines:
        print(f"\n{title}:\n")
        print("\n".join(f"- {line}" for line in lines))
