"""Reads an English prompt: its text as terms, those as phrases, those as things, and the surest as subjects."""

from functools import lru_cache

from .choice import MAX_SUBJECTS, choose_subjects
from .discourse import Discourse
from .hidden import visible_text
from .phrases import find_phrases
from .prompt import Prompt
from .reading import Reading
from .tags import find_layout
from .terms import Term, split_terms
from .unreal import mark_unreal

# Up to this many words, a prompt names little but what it wants. Past it, a thing must stand out.
_SHORT = 30


@lru_cache(maxsize=8)
def read_text(text: str) -> tuple[Prompt, Reading]:
    """Kept for a while, since an editor asks again at each key press. Neither may be changed."""
    prompt = Prompt(text)
    return prompt, read_prompt(prompt)


def read_prompt(prompt: Prompt) -> Reading:
    visible, note = visible_text(prompt.text)
    terms = split_terms(prompt, visible)
    if _is_foreign(terms):
        return Reading([], [], "Automatic groups read English only.")
    phrases = find_phrases(terms)
    mark_unreal(phrases)
    discourse = Discourse(phrases, find_layout(phrases), sum(len(term.words) for term in terms) <= _SHORT)
    subjects, found = choose_subjects(discourse)
    notes = [note] if note else []
    if found > MAX_SUBJECTS:
        notes.append(f"The prompt has {found} subjects, and the {MAX_SUBJECTS} main ones are kept.")
    if any(term.is_a("unreadable") for term in terms):
        notes.append("Automatic groups read English only, and skipped the other words.")
    return Reading(discourse.mentions, subjects, " ".join(notes))


def _is_foreign(terms: list[Term]) -> bool:
    """Whether few of its words are English. A list of names has few too, and nothing to go by."""
    words = [term for term in terms if term.words and not term.is_a("filler", "number")]
    latin = [term for term in words if not term.is_a("unreadable") and len(term.key) > 2]
    known = sum(bool(term.classes - {"s"}) for term in latin)
    foreign = sum(term.is_a("foreign") for term in words)
    is_articled = any(term.key in ("a", "an", "and", "the", "with") for term in words) and not foreign
    return bool(words) and not is_articled and (known - 2 * foreign) * 5 < 2 * max(len(latin), 1)
