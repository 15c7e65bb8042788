"""Writes conform_core/groups/lists/wordnet.txt from WordNet 3.0, as Debian's wordnet-base installs it.

python scripts/lexicon.py [FOLDER]
"""

import sys
import textwrap
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))
from conform_core.groups.lexicon import LISTS, classes_by_ending

FOLDER = Path(sys.argv[1] if sys.argv[1:] else "/usr/share/wordnet")
LONGEST_WORD = 12
PLANTS_FILE = "20"
# A sense takes the kind of the first of these that it descends from. `hair.2` is the noun's second sense.
ROOTS = {
    "abstract": "representation.2 art.1 microorganism.1  internal_organ.1 muscle.1 tissue.1 drug.1 system.1",
    "person": "person.1 spiritual_being.1 imaginary_being.1 automaton.2 people.1",
    "animal": "animal.1",
    "garment": "clothing.1 footwear.2 jewelry.1 spectacles.1 body_armor.1 armor.1 mask.1",
    "body": "body_part.1 body_covering.1",
    "place": "location.1 geological_formation.1 body_of_water.1 land.4 room.1 area.5 way.6 vegetation.1 facility.1 "
    "atmospheric_phenomenon.1 establishment.4 surface.1 building_complex.1 sky.1 opening.10",
    "building": "building.1 housing.1 tower.1 bridge.1",
    "stuff": "fabric.1 building_material.1 coloring_material.1",
    "thing": "artifact.1 plant.2 fungus.1 food.2 nutriment.1 beverage.1 plant_part.1 celestial_body.1 rock.1 egg.2 "
    "dairy_product.1",
}
# In a prompt, a word means something visible this much more often than in WordNet's tagged texts.
VISIBLE_BIAS = 2


def rows(name: str) -> list[list[str]]:
    return [line.split(" | ")[0].split() for line in (FOLDER / name).read_text().splitlines() if line[0] != " "]


SENSES = {pos: {row[0]: row[-int(row[2]) :] for row in rows(f"index.{pos}")} for pos in ("noun", "verb", "adj", "adv")}
SYNSETS = {row[0]: row for row in rows("data.noun")}
ROOT_KINDS = {
    SENSES["noun"][word][int(sense) - 1]: kind
    for kind, roots in ROOTS.items()
    for word, sense in (root.split(".") for root in roots.split())
}
TAGGED: dict[tuple[str, str], Counter[int]] = defaultdict(Counter)
for key, sense, count in rows("cntlist.rev"):
    word, code = key.split("%")
    TAGGED[word, ("noun", "verb", "adj", "adv", "adj")[int(code[0]) - 1]][int(sense)] += int(count)


@cache
def kinds_of(offset: str) -> frozenset[str]:
    row = SYNSETS[offset]
    above = (kinds_of(row[at + 1]) for at, field in enumerate(row) if field == "@")
    return frozenset([ROOT_KINDS[offset]] if offset in ROOT_KINDS else []).union(*above)


def noun_weights(word: str) -> dict[str, float]:
    """How often the word is each kind of noun. Names, which WordNet capitalises, are left out."""
    weights: dict[str, float] = defaultdict(float)
    for sense, offset in enumerate(SENSES["noun"].get(word, ()), 1):
        if word in SYNSETS[offset]:
            kind = next((kind for kind in ROOTS if kind in kinds_of(offset)), "abstract")
            bias = 1 if kind in ("abstract", "person") else VISIBLE_BIAS
            weights[kind] += bias * (TAGGED[word, "noun"][sense] + 2 / sense**2)
    # A tiger or a toaster is seldom a person, whatever comes first in WordNet.
    if weights.keys() & {"animal", "thing"} and 0 < weights.get("person", 0) < 5:
        weights["person"] /= 8
    return weights


def word_classes(word: str) -> set[str]:
    nouns = noun_weights(word)
    uses = {pos: TAGGED[word, pos].total() + 2.0 for pos in ("adj", "verb", "adv") if word in SENSES[pos]}
    found = {"verb"} & set(uses)
    if nouns:
        found.add(max(nouns, key=nouns.__getitem__))
        uses = {"noun": sum(nouns.values())} | uses
        if "adj" in uses and "abstract" not in found:
            found.add("adjectival")
        if "abstract" in found and "thing" in nouns:
            found.add("seldom_thing")
    names = {"verb": "mostly_verb", "adj": "adjective", "adv": "adverb"}
    return found | {names[pos] for pos in sorted(uses, key=lambda pos: -uses[pos])[:1] if pos in names}


def compound_classes(first: str, last: str) -> set[str]:
    """Only for the visible things whose words would be misread apart, like `parking meter` and `fire engine`."""
    whole, start, end = map(word_classes, (f"{first}_{last}", first, last))
    is_misread = not (whole <= end or "garment" in end) or first.endswith("ing") or "mostly_verb" in start | end
    is_plant = SYNSETS[SENSES["noun"][f"{first}_{last}"][0]][1] == PLANTS_FILE
    is_kept = is_misread and whole & {"thing", "garment"} and start and "adjective" not in start and not is_plant
    return whole | {"compound"} if is_kept else set()


def main() -> None:
    sections = defaultdict(list)
    for word in sorted({word for senses in SENSES.values() for word in senses}):
        parts = word.split("_")
        if all(part.isalpha() and 1 < len(part) <= LONGEST_WORD for part in parts):
            is_compound = len(parts) == 2 and word in SENSES["noun"]
            found = compound_classes(*parts) if is_compound else word_classes(word) if len(parts) == 1 else set()
            if found and found != classes_by_ending(word):
                sections[" ".join(sorted(found))].append(word)
    header = [line for line in (FOLDER / "index.adv").read_text().splitlines() if line[0] == " "]
    lines = ["# Written by scripts/lexicon.py from Princeton University's WordNet 3.0, whose licence follows.", "#"]
    lines += [" ".join(["#", *line.split()[1:]]) for line in header]
    for name, words in sorted(sections.items()):
        lines += ["", f"[{name}]", *textwrap.wrap(" ".join(words), 120)]
    (LISTS / "wordnet.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
