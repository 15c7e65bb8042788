"""Walks through a prompt's phrases, and works out what each is: a new thing, an earlier one, or a part of one."""

from ..scene import Place
from .lexicon import BEINGS, VISIBLE, WORN
from .mentions import Memory, Mention
from .phrases import Phrase
from .tags import Layout
from .terms import BEFORE_NAMES, COMMA, FULL_STOP, SECTION, Term

_ONE_OF = ("one", "other", "another", "first", "second")
_GENDERS = {"she": "female", "her": "female", "he": "male", "his": "male"}


class Discourse:
    def __init__(self, phrases: list[Phrase], layout: Layout, is_short: bool) -> None:
        self.layout, self.is_short = layout, is_short
        self.mentions: list[Mention] = []
        # The first is on that side of the second.
        self.relations: list[tuple[Mention, tuple[Place, ...], Mention]] = []
        self._memory = Memory()
        self._sentence = self._section = 0
        self._last: Mention | None = None  # what the phrase before named, if that can be seen
        self._recent: Mention | None = None  # the latest such in this sentence
        self._topic: Mention | None = None  # this clause's subject
        self._old_topic: Mention | None = None  # what "it" means
        self._focus: Mention | None = None  # the character that is being described
        self._listed: tuple[Mention, Mention] | None = None  # the owner that "and" would add to, and its last part
        self._is_crowded = False  # several were named in a row, so the tags that follow could be anyone's
        self._place: tuple[Place, ...] = ()  # waits for its thing: "on the left, a cat"
        self._anchor: tuple[tuple[Place, ...], Mention] | None = None  # likewise: "below the lamp, a cat"
        for phrase in phrases:
            self._read_lead(phrase)
            if phrase.nouns:
                self._read_nouns(phrase)
            elif phrase.attributes:
                self._read_attributes(phrase)
            elif phrase.verbs:
                self._last = self._listed = None

    @property
    def _is_one_character(self) -> bool:
        return self.layout.people == 1 or self._section in self.layout.character_sections

    @property
    def _at_hand(self) -> Mention | None:
        """The character that is being described, if the prompt has not moved on."""
        focus = self._focus
        return focus if focus and (self._is_one_character or focus.sentence == self._sentence) else None

    def _read_lead(self, phrase: Phrase) -> None:
        for at, term in enumerate(phrase.lead):
            if term is FULL_STOP or term is SECTION:
                self._start_sentence(term)
            elif term.key in ("she", "he"):
                self._topic = self._focus = self._referent(term)
            elif term.key in ("it", "they"):
                self._topic = self._referent(term)
            elif term.key in _ONE_OF and at + 1 < len(phrase.lead):
                self._single_out(phrase.lead[at + 1])
            elif term.is_a("position", "side"):
                self._read_place(phrase, at)

    def _start_sentence(self, mark: Term) -> None:
        self._sentence += 1
        self._old_topic = self._topic or self._old_topic
        self._last = self._recent = self._topic = self._listed = self._anchor = None
        self._place, self._is_crowded = (), False
        if mark is SECTION:
            self._section += 1
            if self.layout.character_sections:
                self._focus = None

    def _single_out(self, following: Term) -> None:
        """As in "two girls, one with red hair"."""
        group = next((each for each in self._memory.beings[:-5:-1] if each.is_group), None)
        if group and (following.key in ("with", "in") or following.is_a("owning", "position", "copula")):
            self._focus = self._topic = self._last = self._unnamed(group)
            self._listed = None

    def _referent(self, pronoun: Term) -> Mention | None:
        latest = self._topic or self._old_topic
        if gender := _GENDERS.get(pronoun.key):
            focus = self._focus
            found = focus if focus and focus.could_be(gender) and not focus.is_group else self._memory.latest(gender)
            if found:
                found.gender = gender
            return found
        if pronoun.key in ("they", "their"):
            return latest if latest and latest.is_group else None
        candidates = (self._last, latest) if pronoun.key == "whose" else (latest, self._recent)
        return next((each.root for each in candidates if each and (pronoun.key == "whose" or not each.is_person)), None)

    def _actor(self, phrase: Phrase, end: int | None = None) -> Mention | None:
        """Whom the phrase's lead, up to `end`, is about: the thing just named, or the subject of the clause."""
        lead = phrase.lead[:end]
        is_finite = any(
            t.is_a("copula", "pronoun") or t in phrase.verbs for t in lead if not t.is_a("ing", "ed", "past")
        )
        if any(term.is_a("relative") for term in lead):
            return self._last
        if is_finite or (lead and lead[0].is_a("conjunction")):
            return self._topic or (self._focus if self._is_one_character else None)
        if lead and lead[0].is_a("mark"):
            return self._topic if self._topic and self._topic.is_being else self._at_hand or self._topic
        return self._last

    def _read_place(self, phrase: Phrase, at: int) -> None:
        term, before = phrase.lead[at], phrase.lead[:at]
        verbs = [each for each in before if each in phrase.verbs]
        if term.is_a("side"):
            self._place = term.place if phrase.nouns or COMMA not in before else ()
        elif not all(verb.is_a("stance") for verb in verbs) or any(each.is_a("negation") for each in before):
            return  # "looking to the left"
        elif verbs or not before or before[-1].is_a("copula"):
            thing = self._actor(phrase, at)
            # "A woman in a dress on the left", but not "a scar on the left".
            if thing and (not thing.holder or thing.kind == "garment" or (thing.kind == "body" and thing.colours)):
                thing.root.place = thing.root.place or term.place
        elif before == [COMMA] and not phrase.terms and (thing := self._last) and not thing.root.place:
            thing.root.place = term.place
        else:
            self._place = term.place

    def _read_attributes(self, phrase: Phrase) -> None:
        link, thing = phrase.link, None
        is_telling = phrase.colours or phrase.is_material or self.is_short
        if is_telling and not (phrase.is_led_by("negation") or phrase.determiners):
            is_worn = phrase.colours and (not phrase.lead or link.key in ("in", "wearing"))
            if is_worn or link.is_a("copula", "made_of"):
                thing = self._actor(phrase)
            elif phrase.colours and link.key in ("to", "into"):
                thing = self._recent  # "change the sofa in image 1 to red"
        if thing:
            thing.describe(phrase)
        self._last = thing

    def _read_nouns(self, phrase: Phrase) -> None:
        new = Mention.of(phrase, self._sentence)
        last, listed = self._last, self._listed
        if last and phrase.kind == "abstract" and [term.key for term in phrase.lead] == ["of"]:
            last.is_free &= self.is_short or last.is_being or last is self.mentions[0]  # "a pool of light"
        if described := self._described_by(phrase):
            described.describe(phrase)
            self._last = described
            return
        self.mentions.append(new)
        if new.kind == "thing" and not phrase.is_known and self._focus and (phrase.is_tag or phrase.link.key == "in"):
            new.kind = "garment"
        is_part, owner = self._owner(new)
        thing: Mention | None = None
        if new.kind in (*VISIBLE, "name") and not phrase.is_unreal:
            thing = self._attach(new, owner) if is_part else self._identify(new)
        if thing:
            self._memory.add(thing, phrase)
            self._relate(phrase, thing, last)
        # A list of parts goes on past what cannot be seen: "with a smile, red hair and a hat".
        self._listed = (owner.root, new) if is_part and owner and not phrase.is_tag else None
        if is_part and listed and not phrase.verbs and phrase.link is COMMA:
            self._listed = listed[0], new
        self._attend(phrase, thing, is_part)

    def _attach(self, part: Mention, owner: Mention | None) -> Mention | None:
        self._is_crowded = False
        if owner and self._place and part.phrase.is_tag:
            owner.root.place, self._place = owner.root.place or self._place, ()
        return owner.root.own(part) if owner else None

    def _attend(self, phrase: Phrase, thing: Mention | None, is_part: bool) -> None:
        """Notes what the next phrases will be about."""
        is_acting = phrase.after.is_a("copula", "verb") and not phrase.after.is_a("ing", "ed")
        if _opens_clause(phrase) and (is_acting or (thing and not is_part)):
            self._topic = thing
        if thing and thing.is_being and not is_part and not self._is_crowded:
            # Clothes stay with a person when an animal is only mentioned.
            is_aside = not thing.is_person and self._focus and self._focus.is_person and not is_acting
            if (thing.phrase is phrase or self._topic is thing) and not is_aside:
                self._focus = thing
        self._last, self._recent = thing, thing or self._recent

    def _described_by(self, phrase: Phrase) -> Mention | None:
        """The thing that the phrase only says more about: "a horse made of driftwood", "a bowl of soup"."""
        last = self._last
        if phrase.link.is_a("made_of"):
            return self._actor(phrase)
        is_content = last and [term.key for term in phrase.lead] == ["of"] and last.kind in ("thing", "garment")
        return last if is_content else None

    def _owner(self, new: Mention) -> tuple[bool, Mention | None]:
        """Whether it is a part, and whose. A part whose owner is in doubt has none, and is left out."""
        phrase, link, is_worn = new.phrase, new.phrase.link, new.kind in WORN
        if phrase.is_determined("genitive", "possessive") and not new.is_being:
            first = phrase.determiners[0]
            return True, self._last if first.is_a("genitive") else self._referent(first)
        is_put_on = link.key in ("in", "under", "over") and new.kind == "garment" and bool(self._memory.beings)
        if link.is_a("owning", "showing") or link.key in ("with", "full_of") or is_put_on:
            owner = self._actor(phrase)
            if is_worn and not (owner and owner.root.is_being) and self._memory.beings:
                owner = self._topic if self._topic and self._topic.is_being else self._at_hand
            if new.is_being:
                is_with_character = self._topic and self._topic.is_being  # "plays chess with a crab"
                return bool(owner and not (owner.root.is_being or is_with_character) and new.kind != "name"), owner
            if owner or is_worn or (link.is_a("owning") and self._memory.beings):
                return True, None if owner and self._is_shared(owner, phrase) else owner
        if self._listed and _continues(self._listed[1], new, self.is_short):
            return True, self._listed[0]
        # "a bird and green glasses"
        is_listed = link.key == "and" and self._last is not None and self._last.is_being
        is_apart = (
            self.is_short and new.kind == "garment" and (is_listed or phrase.is_determined("indefinite", "number"))
        )
        if is_worn and (self._memory.beings or self._is_one_character) and not (is_apart and not phrase.verbs):
            if not self._focus and self._is_one_character:
                self._focus = self._unnamed()
            is_anyones = len(self._memory.beings) > 1 and phrase.is_determined("definite")
            is_shared = self._focus and self._focus.is_group and self._focus.is_person
            return True, None if self._is_crowded or is_anyones or is_shared else self._focus
        return False, None

    def _is_shared(self, owner: Mention, phrase: Phrase) -> bool:
        """In "a man and a woman in red hats", both wear one."""
        before = self._memory.beings[-2:-1]
        is_joined = owner.phrase.link.key == "and" and bool(before) and before[0].sentence == owner.sentence
        return (
            is_joined
            and owner.is_being
            and not before[0].owned
            and not owner.owned
            and phrase.head.is_a("s")
            and phrase.lemma != "glass"
        )

    def _unnamed(self, group: Mention | None = None) -> Mention:
        """A character that the prompt describes and does not name."""
        someone = Mention([], [], kind=group.kind if group else "person", sentence=self._sentence, is_free=True)
        someone.phrase.nouns = group.phrase.nouns if group else []
        self.mentions.append(someone)
        self._memory.beings.append(someone)
        return someone

    def _identify(self, new: Mention) -> Mention | None:
        """The thing that `new` names: an earlier one, a new one, or none."""
        phrase, focus, topic = new.phrase, self._focus, self._topic
        if phrase.head.is_a("head_count") and (new.count == 1 or self._is_one_character):
            new.is_group, new.count = False, 0
        place = self._place or (phrase.after.place if phrase.after.is_a("position") else ())
        if new.is_person and focus and focus.is_person and self._is_alias(focus, new):
            is_better = not focus.words or (focus.phrase.count > 1 and self._last is focus and not focus.owned)
            thing = focus.merge(new, takes_words=is_better and not new.is_group)
        elif topic and phrase.link.is_a("copula") and not any(term.key in ("there", "here") for term in phrase.lead):
            thing = topic.merge(new)
        elif new.kind == "name" and not self._could_be_named(phrase):
            return None
        elif not self._starts_character(new) and (earlier := self._memory.earlier(new, place)):
            thing = earlier.merge(new)
        else:
            thing, new.is_free = new, True
        is_in_a_row = focus and focus.phrase.is_tag and not (focus.owned or focus.is_group or focus.place)
        if phrase.is_tag and thing is not focus and new.is_person and is_in_a_row and phrase.after.key != "with":
            self._is_crowded = True
        elif not phrase.is_tag or phrase.after.key == "with" or self._place:
            self._is_crowded = False
        if self._is_crowded:
            self._focus = None
        thing.place, self._place = thing.place or self._place, ()
        return thing

    def _starts_character(self, new: Mention) -> bool:
        """A second `1girl` is another girl."""
        is_own_section = self._is_one_character and new.kind == "person"
        return new.phrase.is_tag and (is_own_section or (new.phrase.head.is_a("head_count") and not new.is_group))

    def _is_alias(self, focus: Mention, new: Mention) -> bool:
        """Whether `new` is another word for the character at hand: `1girl, mira`, or "Mira, a tall woman"."""
        phrase = new.phrase
        if self._is_one_character and (phrase.is_tag or new.is_group or self.layout.people == 1):
            is_listed = phrase.link.is_a("mark") and (phrase.is_tag or new.is_group)
            return is_listed or (focus.could_be(new.gender) and not new.is_group)
        if focus.sentence != self._sentence or focus.is_group or new.is_group or self._place:
            return False
        if phrase.link.key in ("named", "called"):
            return True
        if phrase.link is COMMA and not (self.is_short or self.layout.people or phrase.determiners or focus.owned):
            return focus.could_be(new.gender)  # "character model, warrior, male knight"
        is_named_now = (focus.kind == "name") != (new.kind == "name") and not phrase.head.is_a("head_count")
        return is_named_now and phrase.link is COMMA and not focus.owned and not self._is_crowded

    def _could_be_named(self, phrase: Phrase) -> bool:
        """Most unknown words are no names. One may be where a character is due, or where a sentence starts with it."""
        focus = self._focus
        if phrase.is_tag and phrase.after.key != "with":
            return (
                not focus or self.layout.people > 1 or bool(self._place) or (focus.kind == "name" and bool(focus.owned))
            )
        return _opens_clause(phrase) or not focus or bool(self._place) or phrase.link.key in (*BEFORE_NAMES, "with")

    def _relate(self, phrase: Phrase, thing: Mention, last: Mention | None) -> None:
        link = phrase.link
        if link.is_a("relation") and not phrase.is_led_by("negation"):
            other = self._actor(phrase, phrase.lead.index(link))
            if other:
                self.relations.append((other.root, link.place, thing))
            else:
                self._anchor = link.place, thing
        elif self._anchor and thing.is_free and thing.phrase is phrase:
            self.relations.append((thing, *self._anchor))
            self._anchor = None
        elif last and last.is_free and not last.owned and phrase.lead[:1] == [link] and last.root is not thing.root:
            # "the petals of a flower", "a hat on a cat"
            is_worn = link.key == "on" and last.kind in WORN and thing.kind in BEINGS
            if is_worn or (link.key == "of" and not last.is_being and last.phrase.is_determined("definite")):
                thing.root.own(last)


def _opens_clause(phrase: Phrase) -> bool:
    return phrase.link.is_a("mark", "clause", "conjunction", "position")


def _continues(listed: Mention, new: Mention, is_short: bool) -> bool:
    """Whether `new` is the next in a list of parts. In "a car with black wheels and a bus", it is not."""
    phrase = new.phrase
    if new.is_being or not phrase.link.is_a("mark", "conjunction") or phrase.verbs or phrase.after.is_a("copula"):
        return False
    if new.kind in WORN or new.kind not in VISIBLE:
        return True
    has_article = phrase.is_determined("singular", "number")
    is_alike = not (has_article and is_short) or (
        listed.kind not in WORN and listed.phrase.is_determined("singular", "number")
    )
    return is_alike and not phrase.is_determined("definite") and phrase.after.key != "with"
