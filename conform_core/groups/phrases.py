"""Gathers terms into noun phrases: attributes, then the nouns that they describe."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from .lexicon import ATTRIBUTES, BEINGS, KINDS, VISIBLE, WORN, singular
from .roles import Role, assign_roles
from .terms import COMMA, FULL_STOP, SECTION, Term

_NUMBERS = ("two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
_SOME = Term("some", range(0), frozenset({"determiner", "indefinite"}))
_MAX_TERMS = 6
_MAX_LEAD = 12


@dataclass(eq=False)
class Phrase:
    """`lead` is the grammar and the verbs since the last phrase or punctuation, that mark included.

    A phrase with no terms stands where a lead has nothing after it. `after` is the term that follows the phrase.
    """

    lead: list[Term] = field(default_factory=list)
    verbs: list[Term] = field(default_factory=list)
    attributes: list[Term] = field(default_factory=list)
    nouns: list[Term] = field(default_factory=list)
    after: Term = FULL_STOP
    # Negated, or only a likeness: "like a swan".
    is_unreal: bool = False

    @property
    def terms(self) -> list[Term]:
        """Of a very long phrase, the last: it ends in its noun."""
        return (self.attributes + self.nouns)[-_MAX_TERMS:]

    @property
    def head(self) -> Term:
        return self.nouns[-1] if self.nouns else FULL_STOP

    @cached_property
    def determiners(self) -> list[Term]:
        found: list[Term] = []
        for term in reversed(self.lead):
            if not term.is_a("determiner", "number", "side", "filler"):
                break
            found += [] if term.is_a("side", "filler") else [term]
        return found[::-1]

    @cached_property
    def link(self) -> Term:
        """The word that ties the phrase to what came before. COMMA where there is none."""
        skipped = ("determiner", "number", "side", "filler", "negation")
        return next((term for term in reversed(self.lead) if not term.is_a(*skipped)), COMMA)

    @cached_property
    def kind(self) -> str:
        """One of KINDS, "name", or "" where there is no noun."""
        if not self.nouns:
            return ""
        kind = next((kind for kind in KINDS if self.head.is_a(kind)), "")
        is_coloured = bool(self.colours) or self.is_material
        is_counted = self.is_determined("indefinite", "number")
        if kind not in WORN and not self.determiners and not self.attributes and not all(t.classes for t in self.nouns):
            return kind if kind in ("abstract", "place") else "name"
        # "the top one", "in Figure 2"
        if len(self.terms) == 1 and (
            self.head.key == "top" or (self.head.key == "figure" and self.after.is_a("number"))
        ):
            return "abstract"
        if self.head.classes <= {"s"}:
            return "thing" if is_coloured or is_counted else "abstract"
        if self.head.is_a("also_thing") and kind not in VISIBLE:
            return "thing"
        return "thing" if self.head.is_a("seldom_thing") and is_coloured and is_counted else kind or "abstract"

    @property
    def is_known(self) -> bool:
        """Whether the lexicon has its noun as something visible, and that was not guessed from how it is used."""
        is_coloured = bool(self.colours) or not self.head.is_a(*ATTRIBUTES)
        return self.head.is_a(*VISIBLE, "also_thing") and (is_coloured or self.count > 1)

    @property
    def lemma(self) -> str:
        return singular(self.head.key.lstrip("0123456789"))

    @property
    def is_plural(self) -> bool:
        return self.head.is_a("s") or self.count > 1

    @cached_property
    def count(self) -> int:
        """How many the writer asked for, or 0. "A 747 jet" and "twenty two cats" have no number that we can use."""
        if self.head.is_a("head_count"):
            return int(self.head.key[0])
        numbers = [term.key for term in self.determiners if term.is_a("number", "singular")]
        if len(numbers) != 1 or not (self.head.is_a("s", "invariant") or self.head.key.endswith("s")):
            return 0
        if numbers[0] in _NUMBERS:
            return _NUMBERS.index(numbers[0]) + 2
        return int(numbers[0]) if numbers[0].isdecimal() and len(numbers[0]) < 3 else 0

    @property
    def colours(self) -> set[str]:
        return {term.key for term in self.attributes if term.is_a("colour")}

    @property
    def is_material(self) -> bool:
        return any(term.is_a("material") for term in self.attributes)

    @property
    def is_tag(self) -> bool:
        """Whether it stands alone between commas, as in a list of tags."""
        is_last = self.after.is_a("mark", "number") or self.after.key == "with"
        return is_last and not self.determiners and all(term.is_a("mark", "side", "filler") for term in self.lead)

    def is_determined(self, *names: str) -> bool:
        return any(term.is_a(*names) for term in self.determiners)

    def is_led_by(self, *names: str) -> bool:
        return any(term.is_a(*names) for term in self.lead)


def find_phrases(terms: list[Term]) -> list[Phrase]:
    tagged = list(zip(terms, assign_roles(terms), strict=True))
    phrases = [Phrase()]

    def begin(term: Term) -> Phrase:
        _settle(phrases[-1], term)
        phrases.append(Phrase())
        return phrases[-1]

    for (term, role), (_, next_role) in pairwise([*tagged, (FULL_STOP, Role.GRAMMAR)]):
        phrase = phrases[-1]
        if role in (Role.ATTRIBUTE, Role.PASSED_OVER) and next_role is Role.NOUN and _is_modifier(phrase, term):
            phrase.attributes += phrase.nouns
            phrase.nouns = []
        if role is Role.NOUN:
            (begin(term) if phrase.nouns and _starts_another(phrase, term) else phrase).nouns.append(term)
        elif role is Role.ATTRIBUTE:
            if phrase.nouns and term.is_a("also_thing") and next_role not in (Role.NOUN, Role.ATTRIBUTE):
                phrase.nouns.append(term)
            else:
                (begin(term) if phrase.nouns else phrase).attributes.append(term)
        elif role is Role.PASSED_OVER:
            if phrase.nouns:
                begin(term)
        elif not _joins_attributes(phrase, term, next_role):
            has_words = any(each.words for each in phrase.lead)
            if phrase.terms or (term.is_a("mark") and has_words) or len(phrase.lead) == _MAX_LEAD:
                phrase = begin(term)
            phrase.lead.append(term)
            phrase.verbs += [term] * (role is Role.VERB)
    return _without_go_betweens(phrases)


def _without_go_betweens(phrases: list[Phrase]) -> list[Phrase]:
    """In "a photo of a cat", "two pairs of boots" and "in a wizard's hat", the second phrase replaces the first."""
    kept: list[Phrase] = []
    has_thing = False
    for phrase, following in pairwise([*phrases, Phrase()]):
        has_thing &= FULL_STOP not in phrase.lead and SECTION not in phrase.lead
        is_worn = phrase.link.is_a("owning") or phrase.link.key in ("with", "in")
        if phrase.head.is_a("partitive") and phrase.after.key == "of":
            own = following.lead[1:]
            lead = [_SOME if term.is_a("number", "singular") else term for term in phrase.lead[-_MAX_LEAD:]]
            while lead and lead[-1].is_a("determiner") and (own or phrase.head.is_a("picture")):
                lead.pop()
            following.lead, following.verbs = lead + own, phrase.verbs[-_MAX_LEAD:] + following.verbs
            # A picture within the picture.
            following.is_unreal = phrase.is_unreal or (has_thing and phrase.head.is_a("picture"))
        elif is_worn and phrase.after.is_a("genitive") and phrase.is_determined("singular"):
            following.lead, following.verbs = phrase.lead, phrase.verbs
            following.attributes = (phrase.attributes + following.attributes)[-_MAX_TERMS:]
        else:
            kept.append(phrase)
            has_thing |= phrase.kind in VISIBLE and bool(phrase.determiners)
    return kept


def _settle(phrase: Phrase, after: Term) -> None:
    phrase.after = after
    last = phrase.attributes[-1] if phrase.attributes and not phrase.nouns else FULL_STOP
    # "an orange" is a thing, and "is orange" is not.
    if last.is_a("also_thing") and (
        phrase.determiners or not last.is_a("colour", "look", "material") or last.is_a(*WORN)
    ):
        phrase.nouns.append(phrase.attributes.pop())
    # Of "blonde hair girl", only the last word says where she is.
    while len(phrase.nouns) > 1 and phrase.head.is_a(*BEINGS) and phrase.nouns[0].is_a("body"):
        phrase.attributes.append(phrase.nouns.pop(0))
    del phrase.nouns[:-_MAX_TERMS], phrase.attributes[:-_MAX_TERMS]


def _is_modifier(phrase: Phrase, following: Term) -> bool:
    """Whether its nouns only describe a later one: "a vanilla frozen yogurt". A new colour starts a new thing."""
    return not (following.is_a("colour", "material", "adverb") or phrase.head.is_a("s", "body", *BEINGS))


def _starts_another(phrase: Phrase, noun: Term) -> bool:
    """A plural or a head count is the last word of its name, but not in "a cosmetics mirror"."""
    is_plural = (
        phrase.head.is_a("s") and phrase.head.is_a(*VISIBLE) and not (phrase.lead and phrase.lead[-1].is_a("singular"))
    )
    return is_plural or phrase.head.is_a("head_count") or noun.is_a("head_count")


def _joins_attributes(phrase: Phrase, term: Term, next_role: Role) -> bool:
    """The "and" of "a black and white cat", and the comma of "a tall, thin man"."""
    if phrase.nouns or term is SECTION:
        return False
    last = phrase.attributes[-1] if phrase.attributes else FULL_STOP
    if term is COMMA:
        is_open = bool(phrase.lead) and phrase.lead[-1].is_a("determiner", "preposition", "copula", "owning")
        is_open &= (
            bool(phrase.attributes) or not phrase.lead or phrase.lead[-1].is_a("indefinite", "definite", "owning")
        )
        is_thing = last.is_a("also_thing") and not last.is_a("colour", "look")
        is_described = next_role in (Role.ATTRIBUTE, Role.PASSED_OVER, Role.NOUN)
        return is_open and not is_thing and is_described
    is_open = bool(phrase.attributes) or (bool(phrase.lead) and phrase.lead[-1].key in ("a", "an", "the"))
    return term.is_a("conjunction") and is_open and next_role in (Role.ATTRIBUTE, Role.PASSED_OVER)
