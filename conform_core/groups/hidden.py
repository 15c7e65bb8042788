"""Hides the stretches of a prompt that name nothing to draw, such as preambles, JSON keys and lettering."""

import re

from .words import without_markup

HIDDEN = "\0"
# Stands in the gaps between words wherever a prompt starts afresh, as at BREAK.
BREAK = "\1"

_WILDCARD = re.compile(r"\{[^{}|]*\|[^{}]*\}|(?<!\w)__[^\W_][\w/*.-]{0,80}?__")
_BREAK = re.compile(r"(?<![A-Za-z0-9])(?:BREAK|CONCAT|AND(?=[\s,]+\d)|ADD(?:COL|ROW|COMM|BASE))(?![A-Za-z0-9])")
_JSON_KEY = re.compile(r'"([^"\n]{1,60})"\s{0,9}:')
_JSON_ASIDE = re.compile(
    r'"[^"\n]{0,30}(?:negative|avoid|exclude|style|camera|light|text|palette|mood)[^"\n]{0,30}"\s{0,9}:\s{0,9}'
    r'(?:"[^"]*"|\[[^\[\]]*\]|\{[^{}]*\})',
    re.IGNORECASE,
)
_PREAMBLE_END = re.compile(r"<prompt start>", re.IGNORECASE)
_ASIDE = re.compile(
    r"""
      \A\W{0,9}you\ are\ an?\ [^.\n]*                                 # a role for a language model
    | \bnegative(?:\ prompt)?\ ?:[^\n]*
    | (?<=\w)(?:[\s,:]{1,3}["\u201c][^"\u201c\u201d\n]*["\u201d])+    # lettering
    | (?<=\w)[\ :]{1,3}'[^'\n]{1,80}'(?!\w)
    | (?<![^\s,(])(?:@|artist:)[^,.\n]*
    | (?:\b(?:art|artwork|painting|drawing|photo|inspired|painted|drawn|illustrated|photographed|designed)\ by
      | \bstyle\ of | \b(?:shot|trending)\ on | (?<![^,.\n])\ ?by(?!\ (?:an?|the)\b))\ [^,.\n]*
    """,
    re.IGNORECASE | re.VERBOSE,
)
_SERIES = re.compile(r"\\\(([^()\n]*)\\\)|(?<=\w_)\(([^()\n]*)\)")
_TAG = re.compile(r"[^,.\n]+")
_WEIGHT_OF_NOTHING = re.compile(r":\s*(?:-[\d.]+|[0.]+)\s*\)|(?<!\\)[()]")


def visible_text(prompt: str) -> tuple[str, str]:
    """The prompt at its own length, with HIDDEN over what is left out, and a note for the user if that needs one."""
    text = _without_zero_weights(prompt)
    breaks = [found.start() for found in _BREAK.finditer(text)]
    text = without_markup(_BREAK.sub(lambda found: "," * len(found[0]), text))
    text = "".join(BREAK + text[a + 1 : b] for a, b in zip([-1, *breaks], [*breaks, len(text)], strict=True))[1:]
    if preamble := _PREAMBLE_END.search(text):
        text = HIDDEN * preamble.end() + text[preamble.end() :]
    if text.lstrip("` \r\n\tjson").startswith(("{", "[")) and _JSON_KEY.search(text):
        text = _JSON_KEY.sub(_hide, _JSON_ASIDE.sub(_hide, text)).translate(str.maketrans('"{}', f".{BREAK}{BREAK}"))
    text, wildcards = _WILDCARD.subn(_hide, text)
    note = "A wildcard arrived unexpanded and was left out. Expand it before this node." if wildcards else ""
    return _ASIDE.sub(_hide, _without_series(text)), note


def _hide(found: re.Match[str]) -> str:
    return HIDDEN * len(found[0])


def _without_zero_weights(text: str) -> str:
    opened: list[int] = []
    spans: list[tuple[int, int]] = []
    for found in _WEIGHT_OF_NOTHING.finditer(text):
        if found[0] == "(":
            opened.append(found.start())
        elif opened:
            start = opened.pop()
            if found[0] != ")":
                spans.append((start, found.end()))
    for start, end in spans:
        text = text[:start] + HIDDEN * (end - start) + text[end:]
    return text


def _without_series(text: str) -> str:
    r"""Hides the series of `yuna \(sky forge\)`, and the tag `sky forge` beside it."""

    def spelling(tag: str) -> str:
        return tag.replace("_", " ").strip(f" {HIDDEN}").lower()

    series = {spelling(found[1] or found[2] or "") for found in _SERIES.finditer(text)}
    return _TAG.sub(lambda tag: _hide(tag) if spelling(tag[0]) in series else tag[0], _SERIES.sub(_hide, text))
