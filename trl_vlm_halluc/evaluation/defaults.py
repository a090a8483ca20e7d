"""Defaults that the commands' flags share with the functions. Nothing is imported, so `--help` stays quick."""

MAX_VERDICT_TOKENS = 4096  # room for a judging model that reasons first
TRAINING_PHOTOS = ("refuse", "exclude", "keep")  # what `eval` may do with photos that a run was trained on
