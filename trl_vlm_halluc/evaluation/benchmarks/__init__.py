"""One file a benchmark: what to ask about each photo, and how to score the replies."""
