"""Whatever the classes and however a file is saved, the readers give back what was written."""

import csv
import io
import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from trl_vlm_halluc.data import read_annotations
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.metrics import parse_answer
from trl_vlm_halluc.metrics.pope_questions import presence_question
from trl_vlm_halluc.objects import load_vocabulary

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)
TERMS = ["helmet", "hard hat", "safety vest", "piñata", "box", "crate", "shelf", "forklift", "X-ray", "label"]
terms = st.lists(st.sampled_from(TERMS), min_size=3, unique=True)
vocabularies = terms.map(lambda chosen: {chosen[i]: chosen[i + 1 : i + 2] for i in range(0, len(chosen), 2)})
encodings = st.tuples(st.sampled_from(["\n", "\r\n"]), st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("properties")

    def saved(name, text, newline="\n", encoding="utf-8"):
        (folder / name).write_text(text, encoding, newline=newline)
        return folder / name

    return saved


def spreadsheet(classes, delimiter, order, title):
    rows = [
        ("id", "Class", "Synonyms"),
        *((i, name, *(terms or [""])) for i, (name, terms) in enumerate(classes.items())),
    ]
    csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator="\n").writerows(
        [*title, *([row[column] for column in order] for row in rows)]
    )
    return text.getvalue()


@quick
@given(
    vocabularies, st.sampled_from(",;\t"), st.permutations(range(3)), st.sampled_from([[], [["Depot"], []]]), encodings
)
def test_every_way_of_saving_gives_the_same_vocabulary(saved, classes, delimiter, order, title, encoding):
    texts = {
        "a.json": json.dumps(classes),
        "a.yaml": yaml.safe_dump(classes, sort_keys=False, allow_unicode=True),
        "a.txt": "\n".join(delimiter.join([name, *synonyms]) for name, synonyms in classes.items()),
        "a.csv": spreadsheet(classes, delimiter, order, title),
    }
    expected = {term: name for name, synonyms in classes.items() for term in (name, *synonyms)}
    for name, text in texts.items():
        vocabulary = load_vocabulary(saved(name, text, *encoding))
        assert vocabulary.classes == tuple(classes)
        assert {term: found for term in TERMS if (found := vocabulary.canonical(term))} == expected


@quick
@given(st.lists(st.sampled_from([*',;:\t\n"#-1[]{} ', "class", "synonyms", "box"])).map("".join))
def test_any_text_is_a_vocabulary_or_is_refused(saved, text):
    for name in "a.txt", "a.csv", "a.json", "a.yaml":
        try:
            assert load_vocabulary(saved(name, text)).classes
        except InputError as error:
            assert "vocabulary" in str(error)


@quick
@given(st.dictionaries(st.integers(1, 10**9), st.lists(st.sampled_from(TERMS), max_size=3), min_size=1), encodings)
def test_every_annotation_format_gives_the_same_labels(saved, labels, encoding):
    box = {"x": 1, "y": 2, "w": 3, "h": 4}
    coco = {
        "images": [{"id": key} for key in labels],
        "categories": [{"id": number, "name": name} for number, name in enumerate(TERMS)],
        "annotations": [{"image_id": key, "category_id": TERMS.index(name)} for key in labels for name in labels[key]],
    }
    genome = [{"image_id": key, "objects": [{"names": [name], **box} for name in labels[key]]} for key in labels]
    yolo = [saved("classes.txt", "\n".join(TERMS), *encoding)] + [
        saved(f"{key:012}.txt", "".join(f"{TERMS.index(name)} .5 .5 .1 .1\n" for name in names), *encoding)
        for key, names in labels.items()
    ]
    documents = [saved(f"{i}.json", json.dumps(d, indent=1), *encoding) for i, d in enumerate([labels, coco, genome])]
    for paths in (*documents, yolo):
        assert {image.image_id: image.labels for image in read_annotations(paths)} == labels


@quick
@given(terms, st.sampled_from([str, str.upper, str.title, "**{}**".format]))
def test_the_finder_and_the_answer_parser_agree_on_any_classes(classes, styled):
    there, absent, unnamed, *_ = classes
    text = f"The photo shows the {styled(there)}, but no {styled(absent)}."
    ((name, start, end),) = load_vocabulary(classes).find(text)
    assert name == there and text[start:end].lower() == there.lower()
    answers = [parse_answer(text, presence_question(name)) for name in (there, absent, unnamed)]
    assert answers[:2] == ["yes", "no"] and answers[2] != "yes"
