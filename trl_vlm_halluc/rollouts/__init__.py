"""Sample captions and score them, with no trainer."""
