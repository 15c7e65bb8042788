"""Decides from its neighbours what each term does: name a thing, describe one, or neither."""

from dataclasses import dataclass
from enum import Enum, auto

from .terms import COMMA, FULL_STOP, Term

DETERMINERS = ("singular", "determiner", "number")
ATTRIBUTES = ("colour", "material", "look")
_GRAMMAR = (
    *DETERMINERS,
    *("conjunction", "clause", "copula", "made_of", "preposition", "filler", "comma", "full_stop", "unreadable"),
)
_IRREGULAR_PLURALS = ("people", "men", "women", "children", "mice", "geese", "feet", "teeth", "cattle")


class Role(Enum):
    NOUN = auto()
    ATTRIBUTE = auto()
    VERB = auto()
    GRAMMAR = auto()
    # Neither joins nor ends a phrase: "cute".
    PASSED_OVER = auto()
    # Ends a phrase, and takes the attributes before it along: "soft lighting".
    META = auto()


@dataclass
class _Context:
    """What came before, in this clause and in this phrase."""

    previous: Term = FULL_STOP
    role: Role = Role.GRAMMAR
    in_sentence: bool = False
    has_verb: bool = False
    has_and: bool = False
    singular: bool = False

    @property
    def after_noun(self) -> bool:
        return self.role is Role.NOUN

    @property
    def expects_noun(self) -> bool:
        return self.role is Role.ATTRIBUTE or self.previous.is_a(*DETERMINERS)

    def advance(self, term: Term, role: Role) -> None:
        if role is Role.PASSED_OVER:
            return
        if term.is_a("full_stop", "clause"):
            self.has_verb = self.has_and = False
        self.in_sentence = term.is_a(*DETERMINERS) or (self.in_sentence and term is not FULL_STOP)
        self.has_verb |= term.is_a("copula") or (role is Role.VERB and not term.is_a("ing", "ed"))
        self.has_and |= term.key == "and"
        if role not in (Role.NOUN, Role.ATTRIBUTE) or (role is Role.ATTRIBUTE and self.after_noun):
            self.singular = term.is_a("singular")
        self.previous, self.role = term, role


def assign_roles(terms: list[Term]) -> list[Role]:
    context, roles = _Context(), []
    for term, following in zip(terms, [*terms[1:], FULL_STOP], strict=True):
        roles.append(_role(term, following, context))
        context.advance(term, roles[-1])
    return roles


def is_plural(term: Term) -> bool:
    return term.is_a("s") or term.key in _IRREGULAR_PLURALS


def _role(term: Term, following: Term, context: _Context) -> Role:
    if term.is_a("compound", "head_count"):
        return Role.NOUN
    if term.is_a(*_GRAMMAR):
        describes = term.is_a("copula") and term.is_a("ed") and context.expects_noun and _is_content(following)
        return Role.ATTRIBUTE if describes else Role.GRAMMAR
    if term.is_a("shade") and following.is_a("colour") and (not context.after_noun or term.key == "light"):
        return Role.ATTRIBUTE
    if _is_finite_verb(term, following, context):
        return Role.VERB
    if term.is_a("part") and following.key == "of":
        return Role.META
    if term.is_a(*ATTRIBUTES):
        return Role.ATTRIBUTE
    if term.is_a("opinion"):
        return Role.PASSED_OVER
    if following.key == "style":
        return Role.META
    if term.is_a("airborne") and context.previous.is_a("colour"):
        return Role.NOUN
    if term.is_a("setting"):
        return Role.NOUN if _is_thing(following) and not context.after_noun else Role.META
    if term.is_a("meta"):
        return Role.META
    if term.is_a("ing", "ed", "past"):
        return _participle_role(term, following, context)
    return Role.NOUN


def _participle_role(term: Term, following: Term, context: _Context) -> Role:
    if not _is_content(following) or (following.key.endswith("ly") and following.is_a("opinion")):
        return Role.VERB
    if term.is_a("ing"):
        is_run_on = term.is_a("participle") and not context.in_sentence
        if is_run_on or (term.is_a("participle", "purpose") and not context.after_noun):
            return Role.ATTRIBUTE
        return Role.PASSED_OVER if context.expects_noun else Role.VERB
    takes_object = context.after_noun and context.in_sentence
    return Role.VERB if takes_object or (term.is_a("past") and not context.expects_noun) else Role.ATTRIBUTE


def _is_finite_verb(term: Term, following: Term, context: _Context) -> bool:
    if term.is_a("ing", "ed", *ATTRIBUTES):
        return False
    if context.after_noun:
        return _is_verb_after_noun(term, following, context)
    if context.expects_noun:
        # "an orange sits": the attribute was the subject.
        return context.previous.is_a("also_thing", "material") and term.is_a("s") and term.is_a("verb")
    if term.is_a("verb"):
        return not (context.previous is COMMA and _is_thing(following))
    if context.previous.is_a("clause") and term.is_a("verb_or_thing") and term.is_a("s"):
        return True
    return (context.previous.is_a("clause") or context.previous.key in ("and", "to")) and _opens_object(following)


def _is_verb_after_noun(term: Term, following: Term, context: _Context) -> bool:
    """The hard case: "a cat drinks" and "the cats drink" against "cat ears" and "a soft drink"."""
    if following.is_a("copula"):
        return False
    has_object = _opens_object(following)
    awaits_verb = context.in_sentence and not context.has_verb and following not in (COMMA, FULL_STOP)
    if term.is_a("s") or is_plural(context.previous):
        # "a cat naps" cannot be one noun, whether or not the verb is listed.
        disagrees = context.singular and term.is_a("s") and (awaits_verb or term.is_a("verb_or_thing"))
        return has_object or disagrees or term.is_a("verb") or (awaits_verb and term.is_a("verb_or_thing"))
    return awaits_verb and context.has_and and (term.is_a("verb") or (has_object and term.is_a("verb_or_thing")))


def _opens_object(term: Term) -> bool:
    return term.is_a(*DETERMINERS) and term.key != "s"


def _is_content(term: Term) -> bool:
    return not term.is_a(*_GRAMMAR)


def _is_thing(term: Term) -> bool:
    return not term.is_a(*_GRAMMAR, *ATTRIBUTES, "opinion", "meta", "setting", "ing", "ed", "verb")
