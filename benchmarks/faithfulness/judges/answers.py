"""Multiple-choice questions about pictures, put to BLIP."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from PIL.Image import Image

from ..english import COLOURS, is_always_plural
from .pretrained import Pretrained, load

BLIP_VQA = "Salesforce/blip-vqa-base"
YES_OR_NO = ("yes", "no")


class Question(NamedTuple):
    text: str
    expected: str = "yes"
    choices: tuple[str, ...] = YES_OR_NO  # one token each


class Answer(NamedTuple):
    is_right: bool  # the expected choice is the likeliest
    probability: float  # of the expected choice, among the choices


def colour_question(noun: str, colour: str) -> Question:
    """A choice of colours, since yes-or-no questions lean to yes."""
    return Question(f"what color {'are' if is_always_plural(noun) else 'is'} the {noun}?", colour, COLOURS)


def ask(name: str, pictures: Sequence[Image], *groups: Sequence[Question]) -> list[dict[Question, Answer]]:
    """Each picture is encoded once. A group is one batch, padded to its longest question."""
    blip = load("BlipForQuestionAnswering", name)
    return [
        {question: answer for group in groups if group for question, answer in _answers(blip, patches, group)}
        for batch in blip.batches(pictures)
        for patches in blip.model.vision_model(batch.pixel_values).last_hidden_state.split(1)
    ]


def _answers(blip: Pretrained, patches: Any, questions: Sequence[Question]) -> Iterator[tuple[Question, Answer]]:
    """Not by `generate`, which encodes the picture again for each question."""
    tokens = blip.tokens([question.text for question in questions])
    # A batch of one picture broadcasts over the questions, so its keys and values are computed once.
    read = blip.model.text_encoder(tokens.input_ids, tokens.attention_mask, encoder_hidden_states=patches)
    # BLIP's cross-attention ignores its mask in transformers 5, so the decoder must never be given padding.
    lengths = tokens.attention_mask.sum(1)
    first_words: dict[int, Any] = {}
    for length in lengths.unique().tolist():
        rows = (lengths == length).nonzero()[:, 0]
        starts = rows.new_full((len(rows), 1), blip.model.decoder_start_token_id)
        decoded = blip.model.text_decoder(starts, encoder_hidden_states=read.last_hidden_state[rows, :length])
        first_words.update(zip(rows.tolist(), decoded.logits[:, 0].cpu(), strict=True))
    for row, question in enumerate(questions):
        chances = first_words[row][blip.processor.tokenizer.convert_tokens_to_ids(list(question.choices))].softmax(0)
        expected = chances[question.choices.index(question.expected)]
        yield question, Answer(bool(expected == chances.max()), float(expected))
