"""Guidance inside a sampling run."""
