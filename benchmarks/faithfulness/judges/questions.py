"""Question answering, in the manner of TIFA and of VQAScore."""

from collections.abc import Sequence

from PIL.Image import Image

from ..english import basic_colour, is_always_plural, plain_words, plural, with_article
from ..records import Case, Measure, Subject
from .answers import BLIP_VQA, Question, ask, colour_question

COUNTS = tuple(map(str, range(21)))


class QuestionJudge:
    name = "questions"
    measures: tuple[Measure, ...] = (
        Measure(
            "right answers", "Share of questions on subjects, attributes and counts answered right, as in TIFA.", False
        ),
        Measure("all right", "Every question on subjects, attributes and counts is answered right."),
        Measure("VQAScore", 'Probability of "yes" to whether the picture shows the whole prompt.', binary=False),
    )

    def __init__(self, model: str = BLIP_VQA) -> None:
        self.model = model

    def score(self, pictures: Sequence[Image], case: Case) -> list[dict[str, float]]:
        by_subject = [questions_about(subject, case) for subject in case.subjects]
        whole = Question(f'does this picture show "{plain_words(case.text)}"?')
        scores = []
        for answers in ask(self.model, pictures, [each for asked in by_subject for each in asked], [whole]):
            # An absent subject has no colour, whatever the model guesses.
            right = [answers[asked[0]].is_right and answers[each].is_right for asked in by_subject for each in asked]
            shares = {"right answers": sum(right) / len(right), "all right": float(all(right))} if right else {}
            scores.append(shares | {"VQAScore": answers[whole].probability})
        return scores


def questions_about(subject: Subject, case: Case) -> list[Question]:
    """Presence first, then each attribute and part, then the count."""
    noun, attributes = subject.noun, subject.attributes
    if subject.count == 0 or sum(other.noun == noun for other in case.subjects) > 1:
        # "The cat" could be either of "a red cat and a blue cat", so the attributes become part of its name.
        noun, attributes = " ".join((*attributes, noun)), ()
    verb = "are" if is_always_plural(noun) else "is"
    presence = Question(f"{verb} there {with_article(noun)} in the picture?")
    if subject.count == 0:
        return [presence._replace(expected="no")]

    colour = basic_colour(attributes)
    questions = [presence]
    for attribute in attributes:
        if colour and basic_colour((attribute,)):
            questions.append(colour_question(noun, colour))
        else:
            questions.append(Question(f"{verb} the {noun} {attribute}?"))
    for part in subject.parts:
        if part_colour := basic_colour(part.attributes):
            questions.append(colour_question(f"{noun}'s {part.noun}", part_colour))
        else:
            questions.append(Question(f"does the {noun} have {with_article(' '.join((*part.attributes, part.noun)))}?"))
    if str(subject.count) in COUNTS:
        questions.append(Question(f"how many {plural(noun)} are in the picture?", str(subject.count), COUNTS))
    return questions
