"""Takes what the known growers' new entries weigh out of the counters' rise, so that only other growth is left."""

from collections.abc import Hashable

from leakhunt.diagnose.finding import HARMLESS_WHEN_FULL
from leakhunt.gate.measure.containers import Container
from leakhunt.gate.measure.counters import Counters
from leakhunt.gate.measure.growers import Gain, Growers, Window
from leakhunt.gate.measure.weights import size_of, weigh

# The buffers that C code keeps for an entry, and a container's own when it is resized, are known only to this share.
SLACK = 0.25
# In bytes: what a container has for each entry, at the least.
REFERENCE_SIZE = 8


class Tally:
    """Notes the growers' lengths before some runs, and explains what the counters say after them."""

    def __init__(self, growers: Growers, is_first: bool) -> None:
        """`is_first` marks a check's first window. What that adds to a leak's holder may be a warm-up, and no leak."""
        self._growers, self._is_first = growers, is_first
        self._lengths = {each: each.length() for grower in growers.all for each in grower.refreshed().containers}
        # Marks take longer than lengths, so entries are weighed only from the second window in which a grower rises.
        self._marks = {
            each: (each.mark(), size_of(each.obj))
            for grower in growers.all
            if grower.is_rising
            for each in grower.containers
        }

    def window(self, runs: int, added: Counters) -> Window:
        gains = {each: gain for each, length in self._lengths.items() if (gain := each.length() - length) > 0}
        weighed, of_leaks = [], {}
        for grower in self._growers.all:
            was_rising, has_risen = grower.is_rising, not gains.keys().isdisjoint(grower.holders)
            grower.note_window(has_risen)
            if not (was_rising and has_risen):
                continue
            risen = [each for each in grower.containers if each in gains]
            if grower.leak and not self._is_first:
                entries = sum(gains.get(each, 0) for each in grower.holders)
                of_leaks[grower] = Gain(entries / runs, self._bytes_gained(risen, gains) / runs)
            if grower.leak or self._stays_small(risen, gains):
                weighed += risen
        if not weighed:
            return Window(runs, added, of_leaks)
        # Two growers may have a container in common, whose entries must count only once.
        weighed = list({id(each.obj): each for each in weighed}.values())
        rest, pattern = self._without_entries(added, runs, weighed, gains)
        return Window(runs, rest, of_leaks, pattern)

    def _without_entries(
        self, added: Counters, runs: int, weighed: list[Container], gains: dict[Container, int]
    ) -> tuple[Counters, Hashable]:
        """What is left of the counters' rise, and the pattern of the new entries."""
        weight = weigh(self._entries(weighed, gains))
        counts = [*weight.makeup.items(), *((id(each.obj), gains[each]) for each in weighed)]
        pattern = frozenset((what, count / runs) for what, count in counts)
        unseen_blocks, unseen_bytes = self._growers.unseen.get(pattern, (0, 0))
        explained = weight.bytes + unseen_bytes * runs
        resized = sum(size_of(each.obj) - self._marks[each][1] for each in weighed)
        # A container that is resized may move between pymalloc and malloc, so their bytes are taken together.
        rest = round(added.allocated - resized - explained)
        if abs(rest) <= weight.rounding + SLACK * (abs(unseen_bytes) * runs + abs(resized)):
            rest = 0
        blocks = round(added.blocks - weight.blocks - unseen_blocks * runs)
        mapped = max(added.mapped - round(explained + resized), 0)
        return Counters(blocks, small=0, allocated=rest, mapped=mapped), pattern

    def _bytes_gained(self, containers: list[Container], gains: dict[Container, int]) -> int:
        references = sum(gains[each] for each in containers)
        return weigh(self._entries(containers, gains)).bytes + REFERENCE_SIZE * references

    def _stays_small(self, containers: list[Container], gains: dict[Container, int]) -> bool:
        """Whether a bounded container will be harmless when full, at the weight of its new entries."""
        limit = containers[0].limit
        return not limit or self._bytes_gained(containers, gains) / gains[containers[0]] * limit < HARMLESS_WHEN_FULL

    def _entries(self, containers: list[Container], gains: dict[Container, int]) -> list[object]:
        return [entry for each in containers for entry in each.entries_since(self._marks[each][0], gains[each])]
