"""Does guidance help on this model, and what does it cost?"""
