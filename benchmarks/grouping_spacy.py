"""The baseline for automatic groups: rules over spaCy's dependency parse, with the pack's lists of non-subjects."""

from collections.abc import Callable
from typing import Any

import spacy
from comfyui_conform.conform_core.groups.lexicon import classes
from comfyui_conform.conform_core.groups.words import without_markup

Spans = list[list[tuple[int, int]]]


def load_grouper(model: str) -> Callable[[str], Spans]:
    parse = spacy.load(model, exclude=["ner", "lemmatizer"])
    return lambda prompt: _groups(parse(without_markup(prompt).replace("_", " ")))


def _groups(document: Any) -> Spans:
    groups: dict[Any, list[Any]] = {}
    for token in document:
        is_head = token.pos_ in ("NOUN", "PROPN") and token.dep_ not in ("compound", "amod", "nmod")
        if "head_count" in classes(token.lower_):
            groups[token] = [token]
        elif is_head and _is_shown(token):
            words = [token, *_modifiers(token)]
            if len(words) > 1 or "body" not in classes(token.lower_):
                groups.setdefault(_owner(token, groups), []).extend(words)
    for token in document:
        if token.dep_ in ("acomp", "oprd") and (subject := _subject_of(token.head)) in groups:
            groups[subject] += filter(_is_shown, [token, *token.conjuncts, *_modifiers(token)])
    return [[(word.idx, word.idx + len(word)) for word in words] for words in groups.values()]


def _modifiers(token: Any) -> list[Any]:
    found = []
    for child in token.children:
        joined_adjective = child.dep_ == "conj" and token.dep_ == "amod"
        if child.dep_ in ("amod", "compound", "nmod", "npadvmod", "advmod") or joined_adjective:
            found += [child, *_modifiers(child)]
    return list(filter(_is_shown, found))


def _owner(token: Any, groups: dict[Any, list[Any]]) -> Any:
    """The cup for "a cup of tea", the swan for "a swan made of glass", and otherwise the noun itself."""
    if token.head.lower_ != "of":
        return token
    above = token.head.head
    if above.lower_ == "made":
        above = above.head if above.dep_ == "acl" else _subject_of(above)
    return above if above in groups else token


def _subject_of(verb: Any) -> Any:
    return next((child for child in verb.children if child.dep_ in ("nsubj", "nsubjpass")), None)


def _is_shown(token: Any) -> bool:
    found = classes(token.lower_)
    counts = "part" in found and any(child.lower_ == "of" for child in token.children)
    is_look = found & {"colour", "material", "look", "participle", "purpose"}
    is_left_out = found & {"meta", "opinion", "setting", "number", "determiner", "ing", "head_count"}
    return token.text[0].isalnum() and not counts and bool(is_look or not is_left_out)
