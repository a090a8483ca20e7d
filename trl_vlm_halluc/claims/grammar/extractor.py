"""The default extractor."""

from collections.abc import Iterable, Iterator

from trl_vlm_halluc.claims.claim import Claim, Kind
from trl_vlm_halluc.claims.grammar.nouns import noun_claims
from trl_vlm_halluc.claims.grammar.parsing import load_pipeline, parse
from trl_vlm_halluc.claims.grammar.predicates import left_over_claims, predicate_claims
from trl_vlm_halluc.claims.grammar.reading import Reading
from trl_vlm_halluc.claims.grammar.things import Thing


class ParserExtractor:
    """Finds claims by rules over spaCy's parse. `pipeline` is a spaCy pipeline's name or folder."""

    def __init__(self, pipeline: str | None = None) -> None:
        self.pipeline = load_pipeline(pipeline)
        self.name = "spaCy {lang}_{name} {version}".format_map(self.pipeline.meta)

    def extract(self, captions: Iterable[str]) -> Iterator[list[Claim]]:
        for caption in captions:
            reading = Reading(parse(caption, self.pipeline))
            found = [*noun_claims(reading), *predicate_claims(reading), *_inscriptions(reading)]
            found += list(left_over_claims(reading, found))
            yield sorted(dict.fromkeys(found), key=lambda claim: (claim.start, claim.end))


def _inscriptions(reading: Reading) -> Iterator[Claim]:
    for quotation in reading.parsed.quotations:
        span = reading.doc[quotation.start : quotation.stop]
        text = reading.parsed.text[reading.parsed.start(span[0]) : reading.parsed.end(span[-1])].rstrip(",.")
        statement = f'The text "{text}" is written in the image.'
        yield reading.claim(span[0], span[-1], Kind.TEXT, statement, Thing("text", False, span.start), span.root)
