"""Defaults that the commands' flags share with the functions. Nothing is imported, so `--help` stays quick."""

MAX_VERDICT_TOKENS = 4096  # a judge may explain itself before its verdict
TRAINING_PHOTOS = ("refuse", "exclude", "keep")  # what `eval` may do with photos that a run was trained on
