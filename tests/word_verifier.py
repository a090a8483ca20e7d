"""A verifier that needs no model."""


class WordVerifier:
    """A statement is false if it has one of these words, and cannot be judged if it has "dim"."""

    def __init__(self, false="purple kite"):
        self.false, self.name, self.asked = set(false.split()), f"words: {false}", []

    def verify(self, photos):
        for photo in photos:
            self.asked.append([claim.statement for claim in photo.claims])
            said = [set(claim.statement.rstrip(".").split()) for claim in photo.claims]
            yield [None if "dim" in words else 0.9 if words & self.false else 0.05 for words in said]
