"""The toy model: its world, pictures, judge and training."""
