"""Attention maps as pictures and masks."""
