# Answers to questions. Give your own in the data set's `prompt` column, and ask for a whole sentence: the verifier
# sees the answer without its question, so "Red." claims nothing.
extends: alt_text.yaml
instructions:
  - What is happening in this image? Answer in one sentence.
  - What is in the foreground? Answer in one sentence.
  - What colour is the main object? Answer in one sentence.
  - Where was this photo taken? Answer in one sentence.
response_length: 32
