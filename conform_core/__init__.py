"""Contrastive attention guidance in plain PyTorch."""
