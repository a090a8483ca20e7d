"""The instruction and token limit that captions are written with, unless the user gives others."""

DEFAULT_PROMPT = "Please describe this image in detail."
MAX_CAPTION_TOKENS = 150
