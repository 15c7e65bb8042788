"""What the group editor shows of a prompt, and the groups text that a click or an edit leads to."""

from .chips import Chips, chips_for, move_word

__all__ = ["Chips", "chips_for", "move_word"]
