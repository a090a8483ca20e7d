import csv
import io
import json
import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trl_vlm_halluc.data import (
    Question,
    load_annotations,
    read_annotations,
    read_answers,
    read_caption_rows,
    read_captions,
    read_questions,
    write_jsonl,
)
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.objects import load_vocabulary

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("records")

    def saved(text, encoding="utf-8", name="saved.txt"):
        path = folder / name
        path.write_bytes(text.encode(encoding))
        return path

    return saved


def as_table(rows, delimiter):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), delimiter=delimiter, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


FORMS = [
    json.dumps,
    lambda rows: "\n\n".join(json.dumps(row, ensure_ascii=False) for row in rows),
    lambda rows: "".join(json.dumps(row, indent=4) for row in rows),
    lambda rows: json.dumps({"model": "m", "results": rows}),
    lambda rows: json.dumps({row["image_id"]: row["caption"] for row in rows}),
    lambda rows: as_table(rows, ","),
    lambda rows: as_table(rows, ";"),
    lambda rows: as_table(rows, "\t"),
]
texts = st.text(st.sampled_from("ab é,;\t\n\"'{}[]\\\u2028🐕"), max_size=12)
captions = st.dictionaries(st.integers(0, 10**15) | st.sampled_from(["a.jpg", "x y/é,1.PNG"]), texts, min_size=1)


@quick
@given(
    captions, st.sampled_from(FORMS), st.sampled_from(["\n", "\r\n"]), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])
)
def test_every_way_of_saving_gives_the_same_captions(saved, expected, form, newline, encoding):
    text = form([{"image_id": key, "caption": caption} for key, caption in expected.items()])
    assert list(read_captions(saved(text.replace("\n", newline), encoding)).items()) == list(expected.items())


@quick
@given(captions)
def test_what_is_written_reads_back(saved, expected):
    write_jsonl(path := saved(""), ({"image_id": key, "caption": caption} for key, caption in expected.items()))
    assert read_captions(path) == expected and len(path.read_text().splitlines()) == len(expected)


KEYS = ["image_id", "caption", "question_id", "label", "text", "images", "annotations", "objects", "sentences", "id"]
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4),
    max_leaves=8,
)


@quick
@given(anything.map(json.dumps) | texts.map("image_id,caption\n{}".format))
def test_a_file_is_read_or_refused_by_name(saved, text):
    path = saved(text, name="saved.json")
    for read in read_captions, read_answers, read_questions, read_annotations:
        try:
            assert isinstance(read(path), dict | list)
        except InputError as error:
            assert path.name in str(error)


def test_a_spreadsheet(saved):
    text = "sep=;\nRun of Monday;;\n;;\n;Image ID;Caption;\n0;42.0;NA;\n;;;\n1;b.jpg;;\n"
    assert read_captions(saved(text)) == {42: "NA", "b.jpg": ""}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"image_id": 1, "caption": "a"}\n{"image_id": "1", "caption": "b"}', "duplicate image ids: 1"),
        ('{"image_id": 1, "caption": "a"}\n{"image_id": 2, "capt', "line 2"),
        ('{"image_id": 1, "caption": "a"}\n{"image_id": 2}', "record 2: expected"),
        ('{"image_id": 1, "caption": 7}', r"\(id 1\): the caption is 7"),
        ('{"image_id": 1, "words": "a"}', "fields are: image_id, words"),
        ("image_id,caption\n1,A dog, a cat\n", "line 2: 3 cells"),
        ('image_id,caption\n1,"A dog\n2,A cat\n', "must be quoted"),
        ("image_id,caption\n,A dog\n", "not an id"),
        ("number,words\n1,A dog\n", "CSV with a header"),
        ("\n", "is empty"),
        pytest.param("[" * 10**5, "nested too deeply", id="deep"),
        pytest.param(json.dumps({"image_id": 1, "caption": "a" * 100_001}), "limit of 100,000", id="long"),
    ],
)
def test_faults_are_named(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_captions(saved(text))


def test_a_file_past_the_limit_is_refused_unread(saved):
    os.truncate(path := saved("", name="huge.json"), 5 * 10**9)
    for read, limit in (read_captions, "4 GB"), (read_annotations, "4 GB"), (load_vocabulary, "20 MB"):
        with pytest.raises(InputError, match=limit):
            read(path)
    path.unlink()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("caption", ["Café", "A “dog”", "It’s 5 € – a piñata…", "É"])
@pytest.mark.parametrize("rows_before", [0, 20_000])
def test_files_from_windows(saved, encoding, caption, rows_before):
    text = "image_id,caption\r\n" + "1,A plain dog\r\n" * rows_before + f"2,{caption}\r\n"
    assert read_caption_rows(saved(text, encoding))[-1].text == caption


def test_a_file_that_is_no_text_is_named(saved):
    with pytest.raises(InputError, match=r"saved\.txt is not a text file"):
        read_captions(saved("PK\x03\x04\x14\x00\x06\x00\x08\x00\x00\x00!\x00" * 9))


@pytest.mark.parametrize(
    "fields",
    [
        {"prompt": "Is there a dog?", "text": "No", "answer_id": "x", "model_id": "a model"},
        {"question": "Is there a dog?", "answer": "No"},
        {"text": "Is there a dog?", "label": "yes", "answer": "No"},
        {"gt_answer": "yes", "modelOutput": ["No"], "is_correct": False},
        {"label": "yes", "llava": "No"},
        {"answer": "No", "response": "No", "reasoning_content": "I see none."},
    ],
)
def test_the_models_answer_is_told_from_the_question_and_the_truth(saved, fields):
    assert read_answers(saved(json.dumps({"question_id": "3", **fields}))) == {3: "No"}


@pytest.mark.parametrize(
    "text",
    [
        "file_name,alt_text\na.jpg,A cat.",
        "File,run 3\nFile Name,Title,Width,Alt Text\na.jpg,Our best cat,640,A cat.",
        "image,SmolVLM 256M\na.jpg,A cat.",
        '{"image": "a.jpg", "prompt": "Describe it.", "gt_caption": "A dog.", "prediction": ["A cat."]}',
    ],
)
def test_the_one_plausible_caption_is_found(saved, text):
    assert read_captions(saved(text)) == {"a.jpg": "A cat."}


@pytest.mark.parametrize("field", ["model_output", "pred_label", "Generated Text", "llava"])
@pytest.mark.parametrize(
    ("read", "truth", "said"),
    [(read_answers, ("answer", "yes"), "No"), (read_captions, ("caption", "A dog."), "A bus.")],
)
def test_rival_fields_are_named_until_one_is_chosen(saved, read, truth, said, field):
    record = {"id": 1, truth[0]: truth[1], field: said}
    for text in json.dumps(record), as_table([record], ";"):
        with pytest.raises(InputError, match=f"{truth[0]}, {field}. Choose one with --column"):
            read(saved(text))
        assert read(saved(text), field) == {1: said}
        with pytest.raises(InputError, match="no field 'other'"):
            read(saved(text), "other")


def test_rows_keep_their_order_and_their_own_ids(saved):
    rows = read_caption_rows(saved("image,caption\n.\\b.jpg,<think>Hm</think>A\n007,B\n7,C\n"))
    assert rows == [(".\\b.jpg", "b.jpg", "<think>Hm</think>A"), ("007", 7, "B"), (7, 7, "C")]


def test_values_that_are_not_text(saved):
    assert read_captions(saved('{"1": null, "2": NaN}')) == {1: "", 2: ""}
    assert read_answers(saved('{"1": 1, "2": false}')) == {1: "1", 2: "False"}


def test_questions(saved):
    row = {"question_id": 3, "image": "a.jpg", "text": "Is there a dog?", "label": "Yes"}
    assert read_questions(saved(json.dumps(row))) == {3: Question("a.jpg", "Is there a dog?", "yes")}
    with pytest.raises(InputError, match="'maybe', not yes or no"):
        read_questions(saved(json.dumps({**row, "label": "maybe"})))
    with pytest.raises(InputError, match="questions, not answers"):
        read_answers(saved(json.dumps(row)))


def test_real_files(shared):
    annotations = load_annotations(shared / "chair/objects.json")
    counts = [len(annotations.match(read_captions(path))) for path in (shared / "chair/captions").iterdir()]
    assert len(counts) == 8 and min(counts) >= 496
    questions = read_questions(shared / "pope/questions/coco_pope_popular.json")
    assert read_answers(shared / "pope/answers/llava_popular_free_text.jsonl").keys() == questions.keys()


def test_the_readers_import_nothing_heavy():
    script = (
        "import sys; from trl_vlm_halluc.data import load_annotations, read_captions;"
        "print({'torch', 'datasets', 'PIL', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
