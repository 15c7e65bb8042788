"""CONFORM's nodes, one per file."""
