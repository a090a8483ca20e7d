"""What a text claims about a photo, and whether that is so. Nothing here imports torch."""
