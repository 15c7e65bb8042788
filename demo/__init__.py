"""The toy model: its scenes, judge and training."""
