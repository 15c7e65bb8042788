"""The prompts of a comparison, from a built-in set or a file."""

import random
from pathlib import Path

from .prompt_files import read_cases
from .prompt_sets import PAIRS
from .records import Case, ComparisonError

BUILT_IN: tuple[str, ...] = tuple(PAIRS)


def load_cases(source: str) -> list[Case]:
    """Every case of a built-in set or a file, also those with fewer than two subjects."""
    if source in PAIRS:
        pairs = PAIRS[source](random.Random(0))
        return [Case(" and ".join(subject.phrase for subject in pair), pair, source) for pair in pairs]
    try:
        if (path := Path(source).expanduser()).is_file():
            return read_cases(path)
    except OSError as error:
        raise ComparisonError(f"{source} cannot be read ({error.strerror}). Name a file that you can open.") from None
    raise ComparisonError(f'"{source}" is no file and no built-in set. Name a file, or one of {", ".join(BUILT_IN)}.')
