"""Gathers terms into noun phrases: attributes, then the nouns that they describe."""

from dataclasses import dataclass, field
from itertools import pairwise

from .roles import DETERMINERS, Role, assign_roles, is_plural
from .terms import COMMA, FULL_STOP, Term

_END = (FULL_STOP, Role.GRAMMAR)
_CREDITS = ("inspired", "painted", "drawn", "illustrated", "directed", "designed", "photographed", "created")


@dataclass
class Phrase:
    """`lead` is the grammar and the verbs between the phrase before and this one."""

    lead: list[Term] = field(default_factory=list)
    attributes: list[Term] = field(default_factory=list)
    nouns: list[Term] = field(default_factory=list)

    @property
    def terms(self) -> list[Term]:
        return self.attributes + self.nouns

    @property
    def link(self) -> Term:
        """The word that ties the phrase to what came before."""
        return next((term for term in reversed(self.lead) if not term.is_a(*DETERMINERS)), FULL_STOP)


def find_phrases(terms: list[Term]) -> list[Phrase]:
    terms = _without_style_tags(terms)
    tagged = _without_credits(list(zip(terms, assign_roles(terms), strict=True)))
    phrases = [Phrase()]
    for (term, role), (_, next_role) in pairwise([*tagged, _END]):
        phrase = phrases[-1]
        if role is Role.NOUN:
            if phrase.nouns and _starts_another(phrase.nouns[-1], term):
                phrases.append(Phrase())
            phrases[-1].nouns.append(term)
        elif role is Role.ATTRIBUTE:
            if phrase.nouns and term.is_a("also_thing") and next_role not in (Role.NOUN, Role.ATTRIBUTE):
                phrase.nouns.append(term)
                continue
            if phrase.nouns:
                phrases.append(Phrase())
            phrases[-1].attributes.append(term)
        elif role is Role.PASSED_OVER:
            if phrase.nouns:
                phrases.append(Phrase())
        elif not _joins_attributes(phrase, term, next_role):
            if role is Role.META and not phrase.nouns:
                phrase.attributes.clear()
            if phrase.terms:
                phrases.append(Phrase())
            phrases[-1].lead.append(term)
    return [phrase for phrase in phrases if phrase.terms]


def _starts_another(noun: Term, following: Term) -> bool:
    """A plural or a head count is the last word of its name, so a noun after it is another thing."""
    return is_plural(noun) or noun.is_a("head_count") or following.is_a("head_count")


def _joins_attributes(phrase: Phrase, term: Term, next_role: Role) -> bool:
    """The "and" of "a black and white cat", and the comma of "a tall, thin man"."""
    if phrase.nouns or not phrase.attributes:
        return False
    if term is COMMA:
        in_sentence = bool(phrase.lead) and phrase.lead[-1].is_a(*DETERMINERS, "preposition", "copula", "ing")
        is_thing = phrase.attributes[-1].is_a("also_thing") and not phrase.attributes[-1].is_a("colour", "look")
        return in_sentence and not is_thing and next_role in (Role.ATTRIBUTE, Role.PASSED_OVER, Role.NOUN)
    return term.is_a("conjunction") and next_role in (Role.ATTRIBUTE, Role.PASSED_OVER)


def _without_style_tags(terms: list[Term]) -> list[Term]:
    """Leaves out short tags that end in a style word, and poses such as "hands in pockets". The first tag stays."""
    kept: list[Term] = []
    tag: list[Term] = []
    for term in terms:
        if term.words:
            tag.append(term)
            continue
        is_short = 2 <= len(tag) <= 3 and not tag[0].is_a(*DETERMINERS)
        is_pose = is_short and tag[0].is_a("body") and tag[1].is_a("preposition")
        if not (kept and is_short and (is_pose or tag[-1].is_a("style_head"))):
            kept += tag
        kept.append(term)
        tag = []
    return kept


def _without_credits(tagged: list[tuple[Term, Role]]) -> list[tuple[Term, Role]]:
    """Leaves out the names in "art by ...", "in the style of ..." and "shot on ...", up to the next punctuation."""
    kept: list[tuple[Term, Role]] = []
    in_credit = False
    previous = FULL_STOP
    for (term, role), (following, _) in pairwise([*tagged, _END]):
        opens_credit = previous in (COMMA, FULL_STOP) or previous.is_a("meta") or previous.key in _CREDITS
        if term in (COMMA, FULL_STOP) or term.is_a("singular"):
            in_credit = False
        elif term.key == "by":
            in_credit |= opens_credit and not following.is_a(*DETERMINERS)
        else:
            in_credit |= (previous.key, term.key) in (("style", "of"), ("shot", "on"), ("trending", "on"))
        if not in_credit:
            kept.append((term, role))
        previous = term
    return kept
