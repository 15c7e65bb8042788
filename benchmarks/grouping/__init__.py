"""Scores automatic scenes."""
