"""Which word of an edited prompt each word of the old one has become, in time proportional to their length."""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from itertools import pairwise

# How many words before and after must agree too, from the surest match down.
_CONTEXTS = ((2, 2), (1, 1), (1, 0), (0, 1), (0, 0))
_LONGEST_REPLACEMENT = 2


def align(old: Sequence[str], new: Sequence[str]) -> dict[int, int]:
    """New indices by old ones. A word is found again wherever it moved, or else in what was typed over it."""
    found: dict[int, int] = {}
    free = set(range(len(new)))

    def pair_up(indices: list[int], before: int, after: int) -> None:
        waiting: dict[tuple[str, ...], deque[int]] = defaultdict(deque)
        for at in sorted(free) if indices else ():
            waiting[tuple(new[max(0, at - before) : at + after + 1])].append(at)
        for at in indices:
            if (queue := waiting.get(tuple(old[max(0, at - before) : at + after + 1]))) and new[queue[0]] == old[at]:
                found[at] = queue.popleft()
                free.remove(found[at])

    # Where a word is as frequent as before, its first is still its first, whatever now stands beside it.
    old_counts, new_counts = Counter(old), Counter(new)
    pair_up([at for at, word in enumerate(old) if old_counts[word] == new_counts[word]], 0, 0)
    for context in _CONTEXTS:
        pair_up([at for at in range(len(old)) if at not in found], *context)

    for (left, new_left), (right, new_right) in pairwise([(-1, -1), *sorted(found.items()), (len(old), len(new))]):
        gone, typed = range(left + 1, right), range(new_left + 1, new_right)
        if max(len(gone), len(typed)) <= _LONGEST_REPLACEMENT and free.issuperset(typed):
            found.update(zip(reversed(gone), reversed(typed), strict=False))
    return found
