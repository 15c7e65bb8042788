"""The things that a prompt has named so far, and which of them a later phrase names again."""

from collections import defaultdict
from dataclasses import dataclass, field

from ..scene import Place
from .lexicon import BEINGS, WORN
from .phrases import Phrase
from .reading import Thing

MAX_WORDS_IN_PHRASE = 8
# How many earlier things a phrase is compared with, which keeps reading linear.
_MEMORY = 8
_GENDERS = ("female", "male")
_ANYONE = ("person", "adult", "character", "figure", "individual", "subject", "model", "creature", "animal")


@dataclass(eq=False)
class Mention(Thing):
    """`is_free` says that nothing owns, negates or repeats it, so that it may be a subject."""

    phrase: Phrase = field(default_factory=Phrase)
    kind: str = ""
    sentence: int = 0
    gender: str = ""
    colours: set[str] = field(default_factory=set)
    is_free: bool = False
    is_group: bool = False
    is_related: bool = False
    owned: "list[Mention]" = field(default_factory=list)
    holder: "Mention | None" = None

    @classmethod
    def of(cls, phrase: Phrase, sentence: int) -> "Mention":
        words = [index for term in phrase.terms for index in term.words][-MAX_WORDS_IN_PHRASE:]
        nouns = [index for term in phrase.nouns for index in term.words if index in words]
        gender = next((name for name in _GENDERS if any(term.is_a(name) for term in phrase.nouns)), "")
        mention = cls(words, nouns, phrase=phrase, kind=phrase.kind, sentence=sentence, gender=gender)
        mention.colours, mention.is_group, mention.count = phrase.colours, phrase.is_plural, phrase.count
        return mention

    @property
    def root(self) -> "Mention":
        return self.holder or self

    @property
    def is_being(self) -> bool:
        return self.kind in (*BEINGS, "name")

    @property
    def is_person(self) -> bool:
        return self.kind in ("person", "name")

    @property
    def is_dressed(self) -> bool:
        return any(part.kind in WORN for part in self.owned)

    def could_be(self, gender: str) -> bool:
        return not (self.gender and gender) or self.gender == gender

    def describe(self, phrase: Phrase) -> None:
        """Adds what "is red" or "of soup" says."""
        words = [index for term in phrase.terms for index in term.words]
        if len(self.words) + len(words) <= MAX_WORDS_IN_PHRASE:
            self.words += words
            self.colours |= phrase.colours

    def own(self, part: "Mention") -> "Mention":
        """Takes a part, and returns it, or its earlier mention: there is one head of hair."""
        for earlier in self.owned[-2 * _MEMORY :]:
            if earlier.phrase.lemma == part.phrase.lemma and (part.kind == "body" or not _clash(earlier, part)):
                return earlier.merge(part)
        part.owner = part.holder = self
        part.is_free, part.count = False, 0
        self.owned.append(part)
        return part

    def merge(self, later: "Mention", takes_words: bool = False) -> "Mention":
        """Makes `later` a mention of this. The words that are guided are those that give it a colour."""
        is_same_noun = later.phrase.lemma == self.phrase.lemma
        if takes_words or (is_same_noun and later.colours and not self.colours):
            self.words, later.words, self.nouns, later.nouns = later.words, self.words, later.nouns, self.nouns
            self.colours = later.colours
        later.same_as, later.is_free = self, False
        self.gender = self.gender or later.gender
        return self


class Memory:
    def __init__(self) -> None:
        self._by_noun: dict[str, list[Mention]] = defaultdict(list)
        self.beings: list[Mention] = []

    def add(self, thing: Mention, phrase: Phrase) -> None:
        """Remembers that `phrase` names `thing`."""
        for key in _keys(phrase):
            self._by_noun[key].append(thing)
        if thing.is_being and phrase is thing.phrase:
            self.beings.append(thing)

    def earlier(self, new: Mention, place: tuple[Place, ...]) -> Mention | None:
        """The thing that `new` names again. A second "the van" is the van, but "a van" and "the blue van" are not."""
        phrase = new.phrase
        alike = [old for key in _keys(phrase)[::-1] for old in self._by_noun[key][: -_MEMORY - 1 : -1]]
        alike = [old for old in alike if _fits(old, new, place)]
        if place and (there := [old for old in alike if old.place == place]):
            return there[0]
        if phrase.is_determined("ordinal") or "another" in (term.key for term in phrase.determiners):
            return next((old for old in alike if old.phrase.head.is_a("head_count") and not old.owned), None)
        is_vague = is_anyone(phrase)
        if phrase.is_determined("indefinite", "number"):
            is_again = not new.is_being or new.is_group or is_vague
            return next((old for old in alike if is_again and old.sentence < new.sentence), None)
        if not phrase.determiners and phrase.link.key == "and" and new.kind != "name":
            return None
        if alike or not (new.kind in BEINGS and phrase.is_determined("definite")) or place or new.colours:
            return next(iter(alike), None)
        # "The dancer" or "the creature", where only one has been named.
        others = [old for old in self.beings[-_MEMORY:] if old.kind == new.kind or is_vague]
        is_other_word = len(others) == 1 and others[0].sentence < new.sentence and _fits(others[0], new, place)
        return others[0] if is_other_word else None

    def latest(self, gender: str) -> Mention | None:
        """Whom "she" or "he" means. One who is known to be so comes before one who could be."""
        beings = [each for each in self.beings[: -_MEMORY - 1 : -1] if each.could_be(gender) and not each.is_group]
        return max(beings, key=lambda each: (each.gender == gender, each.is_person), default=None)


def is_anyone(phrase: Phrase) -> bool:
    return phrase.lemma in _ANYONE


def _keys(phrase: Phrase) -> list[str]:
    """Any word of a name stands for it. Of "fire engine", the last does."""
    if phrase.kind == "name":
        return [term.key for term in phrase.nouns]
    return [phrase.lemma.rpartition("_")[2]]


def _fits(old: Mention, new: Mention, place: tuple[Place, ...]) -> bool:
    is_elsewhere = bool(place and old.place) and old.place != place
    return old.is_group == new.is_group and old.could_be(new.gender) and not is_elsewhere and not _clash(old, new)


def _clash(one: Mention, other: Mention) -> bool:
    return bool(one.colours and other.colours) and one.colours.isdisjoint(other.colours)
