import io
import json
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trl_vlm_halluc.claims import ParserExtractor
from trl_vlm_halluc.claims.fixing import fix
from trl_vlm_halluc.claims.grammar import parsing


def claims(caption):
    return next(ParserExtractor().extract([caption]))


def test_each_kind_is_found_with_its_span():
    caption = "Five purple zebras running through snow under a wooden sign that reads SALE."
    assert [(caption[claim.start : claim.end], claim.kind, claim.statement) for claim in claims(caption)] == [
        ("Five", "count", "There are five zebras."),
        ("purple zebras", "colour", "The zebras are purple."),
        ("zebras", "object", "There are zebras."),
        ("running", "action", "The zebras are running."),
        ("through snow", "position", "The zebras are running through snow."),
        ("snow", "object", "There is snow."),
        ("under a wooden sign", "position", "The zebras are running under a sign."),
        ("wooden sign", "attribute", "The sign is wooden."),
        ("sign", "object", "There is a sign."),
        ("SALE", "text", 'The text "SALE" is written in the image.'),
    ]


@pytest.mark.parametrize(
    ("caption", "objects"),
    [
        ("A gargoyle, a trellis and a gazebo.", "gargoyle, trellis, gazebo"),
        ("A bench. There are no people, cars or dogs.", "bench"),
        ("A cloud shaped like a rabbit.", "cloud"),
        ("- **Cars:** None\n- **Dog:** asleep", "dog"),
        ("<think>Could be a giraffe.</think>A person.", "person"),
        ("She holds a hot dog.", "person, hot dog"),
        ("A group of people enjoy the atmosphere of a street scene.", "people, street"),
        ('A sign says "Beware of the dog".', "sign"),
        ("A bird perches on a branch.", "bird, branch"),
        ("A Dog Sitting On A Bench", "dog, bench"),
        ("Is there a cat on the sofa?", ""),
    ],
)
def test_objects_are_what_the_caption_says_is_there(caption, objects):
    assert ", ".join(claim.subject for claim in claims(caption) if claim.kind == "object") == objects


@pytest.mark.parametrize(
    ("caption", "statement"),
    [
        ("A bus stands by a tree. It is red.", "The bus is red."),
        ("A woman holds a cup. She is smiling.", "The woman is smiling."),
        ("There are two dogs and a ball. They are sleeping.", "The dogs are sleeping."),
        ("There is a wine bottle. The bottle is green.", "The wine bottle is green."),
        ("There is a lamp, which is on the desk.", "The lamp is on the desk."),
        ("A red car and a blue car.", "There is a blue car."),
        ("The table has a round shape.", "The table has a round shape."),
        ("On the left side of the image, there is a vase.", "The vase is on the left side of the image."),
    ],
)
def test_a_statement_stands_alone(caption, statement):
    assert statement in [claim.statement for claim in claims(caption)]


def test_a_denied_detail_is_no_claim():
    assert [claim.statement for claim in claims("The bus is not red.")] == ["There is a bus."]


@pytest.mark.parametrize(
    ("caption", "false", "fixed"),
    [
        ("A purple zebra grazes.", "purple", "A zebra grazes."),
        ("There is a purple umbrella.", "purple", "There is an umbrella."),
        ("There is a small, white, and red sign.", "white red", "There is a small sign."),
        ("Three dogs play on the grass.", "three", "Dogs play on the grass."),
        ("There are a total of ten people.", "ten", "There are people."),
        ("There is a herd of elephants.", "herd", "There are elephants."),
        ("The desk has a lamp, a book, and a cup.", "cup", "The desk has a lamp and a book."),
        ("The desk has a lamp, a book, and a cup.", "lamp", "The desk has a book and a cup."),
        ("A cat, a dog and a bus.", "cat", "A dog and a bus."),
        ("A cat and a dog are sleeping.", "cat", "A dog is sleeping."),
        ("The cup is red, and it has a handle.", "red", "The cup has a handle."),
        ("A man, who is holding a kite, stands on a beach.", "kite", "A man stands on a beach."),
        ("In the background, there is a tower.", "background", "There is a tower."),
        ("There is a dog. A kite is flying. It is red. The sky is blue.", "kite", "There is a dog. The sky is blue."),
        ('There is a sign with the word "Stop".', '"Stop"', "There is a sign."),
        ("A man is riding a horse.", "horse", "A man."),
        ("There is a kite.", "kite", ""),
        ("**Animals:**\n- A **brown** dog\n\n**Sky:**\n- A kite", "brown kite", "**Animals:**\n- A dog"),
    ],
)
def test_the_fix_drops_no_more_than_it_must(caption, false, fixed):
    doomed = [claim for claim in claims(caption) if set(claim.statement.rstrip(".").split()) & set(false.split())]
    assert fix(caption, doomed, parsing.load_pipeline()) == fixed


WORDS = 'a the two red dog dogs it she is are not no and , . : - " ( ) ** \n on of with sitting reads SALE é \ud83d'


@settings(deadline=None, max_examples=150)
@given(st.lists(st.sampled_from(WORDS.split(" ")), max_size=20).map(" ".join), st.randoms())
def test_any_text_gives_spans_inside_it_and_a_fix_with_no_new_word(caption, random):
    found = claims(caption)
    assert all(0 <= claim.start < claim.end <= len(caption) for claim in found)
    fixed = fix(caption, [claim for claim in found if random.random() < 0.5], parsing.load_pipeline())
    new = {word.strip('*"(),.:').lower() for word in fixed.split()} - set(caption.lower().split())
    assert all(word in caption.lower().replace(" ", "") for word in new - {"an", "is", "are", "read"} if word.isalpha())


def test_a_caption_that_loops_without_end_is_read():
    assert {claim.subject for claim in claims("a dog and " * 3000)} == {"dog"}


def test_most_labelled_claims_are_found(shared):
    rows = [json.loads(line) for line in (shared / "claims/other_models_train.jsonl").read_text().splitlines()]
    found = [
        any(own.start < claim["end"] and own.end > claim["start"] for own in claims(row["caption"]))
        for row in rows[:10]
        for claim in row["claims"]
    ]
    assert sum(found) >= 0.95 * len(found) > 100


def test_the_parser_is_downloaded_once_and_a_failure_says_how_to_install_it(monkeypatch, tmp_path):
    monkeypatch.setattr("spacy.about.__download_url__", tmp_path.as_uri())
    with pytest.raises(parsing.NoParser, match="spacy download en_core_web_md"):
        parsing._downloaded()
    with zipfile.ZipFile(wheel := io.BytesIO(), "w") as archive:
        archive.writestr("en_core_web_md/en_core_web_md-3.8.0/config.cfg", "[nlp]")
    (release := Path(tmp_path, "en_core_web_md-3.8.0/en_core_web_md-3.8.0-py3-none-any.whl")).parent.mkdir()
    release.write_bytes(wheel.getvalue())
    folder = parsing._downloaded()
    release.unlink()
    assert parsing._downloaded() == folder and (folder / "config.cfg").read_text() == "[nlp]"
