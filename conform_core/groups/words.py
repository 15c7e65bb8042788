"""A prompt's words, with their places in the text."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

MAX_CHARACTERS = 20_000

# Prompt syntax that names nothing in the picture. It still uses tokens, but offers no words.
_MARKUP = re.compile(
    r"""
      (?<![^\s()])embedding:\s*[^\s()]*     # ComfyUI reads this name up to the next space
    | \bembedding:[^\s(),]*
    | <[A-Za-z]+:[^<>\n]*>                  # LoRA tags
    | <\|\w+\|> | <unk> | </s>              # tokenizers' own marks
    | :\s*[-+]?(?:\d+(?:\.\d*)?|\.\d+)\s*(?=[)\]])
    | (?<![A-Za-z0-9])(?:BREAK|CONCAT)(?![A-Za-z0-9])
    | (?<!:)//[^\r\n]* | /\*(?:(?!/\*).)*?\*/
    """,
    re.VERBOSE | re.DOTALL,
)
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "HALFWIDTH KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")
# Over the kinds that `_kind` gives: a run of letters, one unspaced character, or one emoji with its joined parts.
_WORD = re.compile(r"a[am]*(?:j+[am]+)*|cm*|em*(?:jem*)*")
_ACCENTS_AND_JOINERS = re.compile("[\u0300-\u036f\u00ad\u200c\u200d\u2060\ufe0f]")
_HYPHENS = ("-", "\u2010", "\u2011")


class GroupsError(ValueError):
    """A prompt or a groups text that cannot be used. The message names the cause and the remedy.

    `line` is the groups text's line at fault, from 1, and `term` what was typed there. Each is None if there is none.
    """

    def __init__(self, message: str, line: int | None = None, term: str | None = None) -> None:
        super().__init__(f"Groups line {line}: {message}" if line else message)
        self.line, self.term = line, term


@dataclass(frozen=True)
class Word:
    """`text` is `prompt[start:end]`. Offsets count code points, not UTF-16 units."""

    text: str
    start: int
    end: int

    @property
    def key(self) -> str:
        """The spelling that words are compared by: no case, no accents."""
        if self.text.isascii():
            return self.text.lower()
        return _ACCENTS_AND_JOINERS.sub("", unicodedata.normalize("NFKD", self.text).casefold())


def prompt_words(prompt: str) -> tuple[Word, ...]:
    """Every word that a group can name. `silver_hair` and `t-shirt` are two each; Chinese has one a character."""
    if len(prompt) > MAX_CHARACTERS:
        raise GroupsError(f"The text has {len(prompt):,} characters, and the limit is {MAX_CHARACTERS:,}. Shorten it.")
    kinds = "".join(map(_kind, without_markup(prompt)))
    return tuple(Word(prompt[slice(*match.span())], *match.span()) for match in _WORD.finditer(kinds))


def without_markup(prompt: str) -> str:
    """The prompt at its own length, with weights blanked out and other markup turned into commas."""
    return _MARKUP.sub(lambda match: (" " if match[0][0] == ":" else ",") * len(match[0]), prompt)


def touch(prompt: str, left: Word, right: Word) -> bool:
    """Whether two neighbours read as one word, like the halves of `t-shirt`."""
    return prompt[left.end : right.start] in ("", *_HYPHENS)


@lru_cache(maxsize=4096)
def _kind(character: str) -> str:
    """a: letter or digit, c: letter of a script without spaces, e: emoji, m: mark, j: joiner."""
    category = unicodedata.category(character)
    if category[0] == "M" or "\U0001f3fb" <= character <= "\U0001f3ff":
        return "m"
    if category[0] in "LN":
        return "c" if unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS) else "a"
    if character in "\u00ad\u200c\u200d\u2060":
        return "j"
    return "e" if category == "So" else " "
