"""Carries chosen subjects over to an edited prompt.

What the user chose stays, and what the edit changed is taken from the new prompt: colours, owners, places and things.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ..groups.automatic import read_text
from ..groups.reading import Reading, Thing
from ..scene import Phrase, Place, Subject
from .alignment import align


@dataclass(eq=False)
class _Draft:
    owner: list[int] = field(default_factory=list)
    parts: list[list[int]] = field(default_factory=list)
    place: tuple[Place, ...] = ()
    count: int = 0

    def finished(self) -> Subject[int]:
        owner, *parts = (Phrase(words=tuple(sorted(words))) for words in (self.owner, *self.parts))
        return Subject(owner, tuple(parts), self.place, self.count)


def follow(was: str, prompt: str, subjects: Sequence[Subject[int]]) -> list[Subject[int]] | None:
    """`subjects`, whose words are indices in `was`, for `prompt`. None if the edit left nothing of them."""
    edit = _Edit(was, prompt, subjects)
    drafts = [edit.carry(subject) for subject in subjects]
    if not edit.taken:
        return None
    edit.hand_over_parts(drafts)
    edit.add_new_things(drafts)
    emptied = [draft for draft, subject in zip(drafts, subjects, strict=False) if subject.words]
    return [draft.finished() for draft in drafts if draft.owner or any(draft.parts) or draft not in emptied]


class _Edit:
    def __init__(self, was: str, prompt: str, subjects: Sequence[Subject[int]]) -> None:
        (old, self.old), (new, self.new) = read_text(was), read_text(prompt)
        self.old_keys, self.new_keys = old.keys, new.keys
        self.heir = align(old.keys, new.keys)
        self.was_thing = {new: self.old.named_at[old] for old, new in self.heir.items() if old in self.old.named_at}
        phrases = [phrase.words for subject in subjects for phrase in subject.phrases]
        self.noun = {words: self.old.nouns(old.runs(words))[-1][-1] for words in phrases if words}
        attributes = (word for words in phrases for word in words if word != self.noun[words])
        self.attributes = {self.heir[word] for word in attributes if word in self.heir}
        self.reserved = {self.heir[noun] for noun in self.noun.values() if noun in self.heir}
        self.taken: set[int] = set()

    def carry(self, subject: Subject[int]) -> _Draft:
        owner = self._carry_phrase(subject.owner.words)
        parts = [words for part in subject.parts if (words := self._carry_phrase(part.words)) or not part.words]
        draft = _Draft(owner, parts, subject.place, subject.count)
        if now := _thing(self.new, owner):
            before = _thing(self.old, subject.owner.words) or Thing([], [])
            draft.place = draft.place if now.itself.place == before.itself.place else now.itself.place
            draft.count = draft.count if now.itself.count == before.itself.count else now.itself.count
        return draft

    def hand_over_parts(self, drafts: list[_Draft]) -> None:
        """A part that the edit gave to someone else goes to them, or is left out if they are no subject."""
        holders = {thing: draft for draft in drafts if (thing := self._owner(draft))}
        held = [(draft, part) for draft in drafts for part in draft.parts]
        for draft, part in held:
            now = _thing(self.new, part)
            owner = now.itself.owner if now else None
            if not (now and owner) or holders.get(owner) is draft:
                continue
            before = self._before(now)
            if not (before and before.itself.owner and before.itself.owner is self._before(owner)):
                draft.parts.remove(part)
                if owner in holders:
                    holders[owner].parts.append(part)
                else:
                    self.taken.difference_update(part)

    def add_new_things(self, drafts: list[_Draft]) -> None:
        """What the prompt had before and the user left out stays out."""
        holders = {word: draft for draft in drafts for words in (draft.owner, *draft.parts) for word in words}
        for thing in self.new.subjects:
            nouns = thing.nouns or [noun for part in thing.parts for noun in part.nouns]
            if draft := next((holders[noun] for noun in nouns if noun in holders), None):
                parts = [part for part in thing.parts if not self._before(part)]
            elif self.was_thing.keys().isdisjoint(nouns):
                drafts.append(draft := _Draft(self._take(thing.words), [], thing.place, thing.count))
                parts = thing.parts
            else:
                continue
            draft.parts += [self._take(part.words) for part in parts if self.taken.isdisjoint(part.nouns)]

    def _carry_phrase(self, words: tuple[int, ...]) -> list[int]:
        if not words:
            return []
        noun = self.noun[words]
        before = self.old.named_at.get(noun)
        new_noun = self.heir.get(noun)
        if new_noun is None or self.new_keys[new_noun] != self.old_keys[noun]:
            new_noun = next(self._new_nouns(words), new_noun)
        if new_noun is None or new_noun in self.taken:
            return []
        now = self.new.named_at.get(new_noun)
        # As with `*`: one who took all that described the noun gets all that describes it now.
        is_whole = bool(before and now and set(before.words) <= set(words))
        kept = [new_noun, *(now.words if now and is_whole else ())]
        for word in words:
            if word == noun or (is_whole and self.old.thing_at.get(word) is before):
                continue
            beside = new_noun + word - noun  # where it is if two subjects swapped their colours
            heir = beside if beside in self.attributes else self.heir.get(word)
            was_foreign = self.old.thing_at.get(word, before) is not before
            if heir is not None and (was_foreign or self.new.thing_at.get(heir, now) is now):
                kept.append(heir)
        return self._take(word for word in kept if word == new_noun or word not in self.reserved)

    def _new_nouns(self, words: Sequence[int]) -> Iterator[int]:
        """Those that came with the edit, and that the phrase's words now describe or that stand where it stood."""
        places = [self.heir[word] for word in words if word in self.heir]
        places += [self.heir[words[0] - back] + back for back in (1, 2) if words[0] - back in self.heir]
        things = map(self.new.thing_at.get, places)
        return (thing.nouns[-1] for thing in things if thing and thing.nouns and not self._before(thing))

    def _owner(self, draft: _Draft) -> Thing | None:
        """An owner with no name is known by its first part."""
        if draft.owner:
            return thing.itself if (thing := _thing(self.new, draft.owner)) else None
        part = _thing(self.new, draft.parts[0]) if draft.parts else None
        return part.itself.owner if part else None

    def _before(self, thing: Thing) -> Thing | None:
        """What a thing of the new prompt was in the old one, unless it is new."""
        if not thing.nouns:
            return next((before.owner for before in map(self._before, thing.parts) if before), None)
        return next((self.was_thing[noun].itself for noun in thing.nouns if noun in self.was_thing), None)

    def _take(self, words: Iterable[int]) -> list[int]:
        free = [word for word in dict.fromkeys(words) if word not in self.taken]
        self.taken.update(free)
        return free


def _thing(reading: Reading, words: Iterable[int]) -> Thing | None:
    return next((reading.named_at[word] for word in sorted(words) if word in reading.named_at), None)
