"""A project's rules, kept up to date with what its protected names point to."""

from pathguard.policy.layers import Layers
from pathguard.policy.pointers import Pointers, own_files
from pathguard.policy.rules import Rules


class Rulebook:
    def __init__(self, layers: Layers) -> None:
        self.layers = layers
        self.own, self._pinned = own_files()
        self.for_reading = Rules(layers, own=self.own, pinned=self._pinned)
        self._latest: tuple[Pointers, Rules] | None = None

    def for_changing(self) -> Rules:
        """The rules with today's pointers: the user may set up git hooks while an agent is running."""
        latest = self._latest
        if latest and latest[0].is_current():
            return latest[1]
        pointers = Pointers(self.for_reading)
        if latest and latest[0].targets == pointers.targets:
            rules = latest[1]
        elif pointers.targets:
            rules = Rules(self.layers, own=self.own, pinned=self._pinned, pointed=pointers.targets)
        else:
            rules = self.for_reading
        self._latest = pointers, rules
        return rules

    def pointed(self) -> dict[str, str]:
        """What protected names lead to now, each with the name that leads there."""
        return Pointers(self.for_reading).targets
