"""Decides from its neighbours what each term does: name a thing, describe one, or neither."""

from dataclasses import dataclass
from enum import Enum, auto

from .lexicon import ATTRIBUTES, BEINGS, GRAMMAR, KINDS, VISIBLE, WORN
from .terms import COMMA, FULL_STOP, SECTION, Term


class Role(Enum):
    NOUN = auto()
    ATTRIBUTE = auto()
    VERB = auto()
    GRAMMAR = auto()
    # Neither joins nor ends a phrase: "cute".
    PASSED_OVER = auto()


@dataclass
class _Context:
    """What came before, in this clause and in this phrase."""

    previous: Term = FULL_STOP
    role: Role = Role.GRAMMAR
    in_sentence: bool = False
    has_verb: bool = False
    determiner: Term = FULL_STOP

    @property
    def after_noun(self) -> bool:
        return self.role is Role.NOUN

    @property
    def expects_noun(self) -> bool:
        return self.role in (Role.ATTRIBUTE, Role.PASSED_OVER) or self.previous.is_a("determiner", "number")

    def advance(self, term: Term, role: Role) -> None:
        if role is Role.PASSED_OVER and not self.expects_noun and _is_adverb(term):
            return
        ends = term is FULL_STOP or term is SECTION
        self.in_sentence = term.is_a("determiner", "number", "pronoun") or (self.in_sentence and not ends)
        self.has_verb &= not (ends or term.is_a("clause"))
        self.has_verb |= term.is_a("copula") or (role is Role.VERB and not term.is_a("ing", "ed"))
        is_between_adjectives = self.role in (Role.ATTRIBUTE, Role.PASSED_OVER) and (term is COMMA or term.key == "and")
        if (
            not is_between_adjectives
            and role is not Role.NOUN
            and (self.after_noun or role in (Role.GRAMMAR, Role.VERB))
        ):
            self.determiner = term
        self.previous, self.role = term, role


def assign_roles(terms: list[Term]) -> list[Role]:
    context, roles = _Context(), []
    for term, following in zip(terms, [*terms[1:], FULL_STOP], strict=True):
        roles.append(_role(term, following, context))
        context.advance(term, roles[-1])
    return roles


def _role(term: Term, following: Term, context: _Context) -> Role:
    if term.is_a("head_count") or (term.is_a("compound") and not (term.is_a("ing") and context.after_noun)):
        return Role.NOUN
    if term.is_a(*GRAMMAR):
        describes = term.is_a("copula") and term.is_a("ed") and context.expects_noun and _is_content(following)
        return Role.ATTRIBUTE if describes else Role.GRAMMAR
    if term.is_a("shade") and following.is_a("colour") and (not context.after_noun or term.key in ("light", "dark")):
        return Role.ATTRIBUTE
    if term.is_a(*ATTRIBUTES):
        return Role.ATTRIBUTE
    if term.is_a("ing", "ed", "past"):
        return _participle_role(term, following, context)
    if term.is_a("owning") and (not context.expects_noun or term.is_a("s") or term.key == "has"):
        return Role.VERB
    if term.is_a("verb") and _is_finite_verb(term, following, context):
        return Role.VERB
    # "a tidy, cosy room"
    is_first_adjective = context.previous.is_a("determiner") and following is COMMA and not term.is_a(*BEINGS)
    if term.is_a("adjective", "adverb") or (term.is_a("adjectival") and is_first_adjective):
        return Role.PASSED_OVER
    if not term.classes and not context.expects_noun and following.key in ("a", "an", "the"):
        return Role.VERB
    return Role.NOUN


def _participle_role(term: Term, following: Term, context: _Context) -> Role:
    # "a building" and "soft lighting"
    is_noun = term.is_a("ing") and term.is_a(*KINDS, "partitive") and not term.is_a("owning")
    is_last = not _is_content(following) or (following.is_a("s", "ing", "ed") and following.is_a("verb", "ing", "ed"))
    if (
        is_noun
        and is_last
        and (context.expects_noun or (term.is_a(*VISIBLE) and not term.is_a("mostly_verb", "stance")))
    ):
        return Role.VERB if _opens_object(following) and not context.expects_noun else Role.NOUN
    if term.is_a("owning") or not _is_content(following) or _is_adverb(following):
        return Role.PASSED_OVER if context.previous.is_a("determiner", "owning") else Role.VERB
    if term.is_a("ing"):
        if term.is_a("participle") and not (context.after_noun and context.in_sentence):
            return Role.ATTRIBUTE
        return Role.PASSED_OVER if context.expects_noun or context.previous.is_a("preposition") else Role.VERB
    takes_object = context.previous.is_a("pronoun") or (context.after_noun and context.in_sentence)
    return Role.VERB if takes_object or (term.is_a("past") and not context.expects_noun) else Role.ATTRIBUTE


def _is_finite_verb(term: Term, following: Term, context: _Context) -> bool:
    if not term.is_a(*KINDS) and not (context.expects_noun and _is_content(following) and not term.is_a("s")):
        return True
    if context.after_noun:
        return _is_verb_after_noun(term, following, context)
    if context.expects_noun:
        # "an orange sits": the attribute was the subject.
        is_subject = context.previous.is_a("also_thing") or not context.determiner.is_a("determiner", "preposition")
        return is_subject and term.is_a("s") and (_is_plainly_verb(term) or term.is_a("stance"))
    if context.previous.is_a("pronoun", "relative") or _opens_object(following):
        return True
    if term.is_a("stance") and not context.previous.is_a("preposition"):
        return True
    return _is_plainly_verb(term) and not context.previous.is_a("preposition")


def _is_verb_after_noun(term: Term, following: Term, context: _Context) -> bool:
    """The hard case: "a cat drinks" and "the cats drink" against "cat ears" and "a soft drink"."""
    is_counted = context.determiner.is_a("number")
    is_stance = term.is_a("stance") and (
        not is_counted if term.is_a("s") else following.is_a("preposition", "position")
    )
    if following.is_a("copula") or (following.is_a("owning") and not following.is_a("ing")):
        return False
    if _opens_object(following) or is_stance:
        return True
    if context.previous.is_a("s") and not (context.determiner.is_a("singular") and term.is_a(*VISIBLE)):
        return not term.is_a("s") and (_is_plainly_verb(term) or (context.in_sentence and not context.has_verb))
    if not term.is_a("s"):
        return (
            _is_plainly_verb(term) and context.in_sentence and not following.is_a("mark") and not term.is_a("partitive")
        )
    if is_counted:
        return False
    # "a cat naps" cannot be one noun.
    awaits_verb = context.in_sentence and not context.has_verb and context.determiner.is_a("definite", "possessive")
    return (
        _is_plainly_verb(term) or context.determiner.is_a("singular") or (awaits_verb and not term.is_a(*WORN, "thing"))
    )


def _is_plainly_verb(term: Term) -> bool:
    return term.is_a("mostly_verb") and not term.is_a("animal", "thing", "building", *WORN)


def _opens_object(term: Term) -> bool:
    return term.is_a("determiner", "pronoun") and not term.is_a("genitive", "ordinal")


def _is_adverb(term: Term) -> bool:
    return term.is_a("adverb")


def _is_content(term: Term) -> bool:
    return not term.is_a(*GRAMMAR)
