import hashlib
import json
import random
import re
import subprocess
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trl_vlm_halluc import metric_path
from trl_vlm_halluc.cli.main import main
from trl_vlm_halluc.data import write_jsonl
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.evaluation import score_chair_file, score_pope_file
from trl_vlm_halluc.metrics import (
    build_pope_questions,
    chair_scores,
    load_protocol,
    match_objects,
    paired_differences,
    parse_answer,
    reference,
    score_chair,
    score_pope,
)
from trl_vlm_halluc.metrics.text import repetition, words
from trl_vlm_halluc.objects import load_vocabulary

CAPTIONS = ["A dog and a puppy chase a cat and a cat.", "A bus.", "Fog."]
OBJECTS = [["dog", "frisbee"], ["bus"], ["boat"]]


def run(capsys, *argv):
    code = main(list(map(str, argv)))
    return code, *capsys.readouterr()


@pytest.fixture
def word_list(tmp_path):
    """A word list in the published layout."""
    extra = {"person": ", baby, passenger", "chair": ", seat", "motorcycle": ",  motor bike"}
    path = tmp_path / "synonyms.txt"
    path.write_text("".join(f"{name}{extra.get(name, '')}\n" for name in load_vocabulary().classes))
    return path


def test_chair_worked_example():
    expected = {"chair_s": 1 / 3, "chair_i": 2 / 5, "precision": 2 / 3, "recall": 2 / 4, "f1": 4 / 7, "length": 14 / 3}
    assert chair_scores(CAPTIONS, OBJECTS) == pytest.approx({**expected, "repetition": 0, "non_answer_ratio": 0})
    result = score_chair(CAPTIONS, OBJECTS)
    assert next(iter(result.per_class())) == "cat"
    assert result.per_class()["dog"] == {"true": 1, "invented": 0, "missed": 0, "precision": 1, "recall": 1, "f1": 1}
    row = result.per_caption()[0]
    assert (row["true"], row["invented"], row["missed"], row["chair_i"]) == (["dog"], ["cat"], ["frisbee"], 0.5)


def test_nothing_to_count_is_zero():
    assert set(score_chair(["Fog."], [[]]).scores.values()) == {0, 1}  # the length
    assert match_objects("", []).f1 == 0
    scores = score_pope(["No", "No"], ["yes", "no"]).scores
    assert (scores["precision"], scores["f1"], scores["accuracy"]) == (0, 0, 0.5)


def test_reasoning_is_not_scored():
    reply = "<think>Could be a giraffe.</think>A person."
    assert score_chair([reply], [["person"]]).per_caption() == score_chair(["A person."], [["person"]]).per_caption()
    assert [reply[start:end] for _, start, end in match_objects(reply, []).mentions] == ["person"]


def test_non_answers_are_counted_apart(caplog):
    others = ["I'm unable to view images.", "", "Un perro en la playa.", "<think>A dog"]
    result = score_chair([*others, "A cat."], [["dog"]] * 5)
    summary = result.summary()
    assert (summary["chair_s"], summary["captions"], summary["per_class"]["dog"]["missed"]) == (1, 1, 1)
    assert summary["non_answers"] == {"refused": 1, "empty": 1, "not_english": 1, "truncated": 1}
    assert ["chair_s" in row for row in result.per_caption()] == [False] * 4 + [True]
    assert "4 of 5" in caplog.text
    with pytest.raises(InputError, match=r"None of the 4 captions.*0 \(refused\)"):
        score_chair(others, [["dog"]] * 4)
    logged = chair_scores(others, [["dog"]] * 4)
    assert (logged["chair_s"], logged["f1"], logged["non_answer_ratio"]) == (1, 0, 1)


def test_a_doubted_object_is_neither_true_nor_invented():
    caption, objects, doubted = "A dog, a cat and a kite.", ["dog"], ["kitten", "dog", "bus"]
    match = match_objects(caption, objects, uncertain=doubted)
    assert (match.verdicts, match.missed) == ({"dog": "true", "cat": "unsure", "kite": "false"}, set())
    summary = score_chair([caption], [objects], uncertain=[doubted]).summary()
    assert [summary[key] for key in ("chair_i", "precision", "recall", "unsure_mentions")] == [0.5, 0.5, 1, 1]
    assert chair_scores(["A cat."], [objects], uncertain=[doubted])["chair_s"] == 0


def test_own_vocabulary_reports_other_labels(caplog):
    result = score_chair(["Bolts and a nut."], [["bolt", "washer", "cat"]], vocabulary=["bolt", "nut", "washer"])
    assert (result.scores["chair_i"], result.scores["recall"], result.unknown_labels) == (0.5, 0.5, {"cat": 1})
    assert "cat" in caplog.text


@pytest.mark.parametrize(
    ("captions", "objects", "options", "message"),
    [
        ([], [], {}, "no captions"),
        (["a"], [[], []], {}, "1 captions, 2 lists"),
        ([None], [[]], {}, "not text"),
        (["a"], [[]], {"protocol": "mine"}, "Unknown"),
        (["a"], [[]], {"synonyms": "x"}, "--protocol reference"),
        (["a"], [[]], {"protocol": "reference", "vocabulary": ["nut"]}, "only COCO"),
    ],
)
def test_bad_chair_input(captions, objects, options, message):
    with pytest.raises(InputError, match=message):
        score_chair(captions, objects, **options)


def test_wording_measures():
    assert words("The dog’s **ball**, 2!") == ["the", "dog’s", "ball", "2"]
    assert repetition("a b c d a b c d") == pytest.approx(1 / 5)


def test_reference_gives_the_published_numbers(shared):
    folder = shared / "chair"
    published = json.loads((folder / "expected.json").read_text())
    assert len(published) == 8
    for name, expected in published.items():
        result = score_chair_file(
            folder / "captions" / name, folder / "objects.json", protocol="reference", synonyms=folder / "synonyms.txt"
        )
        assert (result.protocol, result.vocabulary, len(result.captions)) == ("reference", "coco", expected.pop("n"))
        assert {key: 100 * result.scores[key] for key in expected} == pytest.approx(expected, abs=0.006), name


def test_reference_singularises_every_real_word_as_textblob_does(shared):
    text = (shared / "chair/captions/pope_paper_Instruction1_llava.json").read_text().lower()
    assert [word for word in set(words(text)) if reference._singular(word) != reference.singularize(word)] == []


def test_reference_derives_the_published_ground_truth(shared):
    from trl_vlm_halluc.data import load_annotations

    folder = shared / "coco/annotations"
    finder = load_protocol("reference", synonyms=shared / "chair/synonyms.txt")
    known = load_annotations([folder / "instances_train.json", folder / "captions_train.json"], finder)
    published = json.loads((folder / "chair_objects_train.json").read_text())
    ours = {key: known.objects(int(key)) for key in published if known[int(key)].references}
    assert len(ours) > 400
    assert {key: names for key, names in ours.items() if names != sorted(published[key])} == {}


def test_reference_keeps_the_faults(word_list):
    finder = load_protocol("reference", synonyms=word_list)
    text = 'A bus, ties, a motor bike, no "Dogs", a baby cow, wine glasses. A toilet seat, a seat, train tracks.'
    found = [(name, text[start:end]) for name, start, end in finder.find(text)]
    assert found == [("dog", "Dogs"), ("cow", "baby cow"), ("wine glass", "wine glasses"), ("toilet", "toilet seat")]
    assert "edited" in finder.name
    word_list.write_text("cat, kitten\n")
    with pytest.raises(InputError, match="not CHAIR's word list"):
        load_protocol("reference", synonyms=word_list)


def test_word_list_is_downloaded_once_and_checked(word_list, monkeypatch):
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=word_list.parent))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(reference, "SYNONYMS_URL", f"http://127.0.0.1:{server.server_port}/synonyms.txt")
    try:
        with pytest.raises(InputError, match="checksum"):
            reference.download_synonyms()
        content = word_list.read_bytes()
        monkeypatch.setattr(reference, "SYNONYMS_SHA256", hashlib.sha256(content).hexdigest())
        assert score_chair(["A seat."], [["chair"]], protocol="reference").scores["recall"] == 1
        word_list.unlink()
        cached = reference.download_synonyms()
        assert cached.read_bytes() == content
        cached.write_bytes(content[:50])
        with pytest.raises(InputError, match=r"404.*--synonyms"):
            reference.download_synonyms()
    finally:
        server.shutdown()
        server.server_close()


ANSWERS = {
    "yes": [
        "Yes", "Yes.", "YES", " yes\n", "**Yes**, there is.", "Yeah", "Answer: Yes", "Yes, but it is not moving.",
        "There is a dog in the image.", "There is one.", "I can see a dog, but no cat.", "No doubt there is a dog.",
        "<think>No cat here.</think>Yes", "The answer is yes.", "Yes</s>", '{"answer": "yes"}', "A dog is visible.",
        "Is there a dog in the image? Yes", "ASSISTANT: Yes", "Indeed.", "1", "1.0", "Y", "No cat here.</think>Yes",
        "No problem! Yes, there is a dog.", "No worries, there is a dog.", "Certainly! It is on the left.",
    ],
    "no": [
        "No", "NO", "no.", "Nope", "No, there is only a cat.", "There isn't one", "There isn’t a dog.", "Not really.",
        "There is no dog in the image.", "I don't see a dog.", "I cannot see any dogs.", "Absolutely not.", "None",
        "The image does not contain a dog.", "The image shows a cat, not a dog.", "Just one word, no.",
        "In the image, there are no dogs. Its eyes are shut.", "Yes, there is no dog.", "The dog is not visible.",
        "0", "Certainly! There is no dog.", "Yes, I can help with that. No, it is a cat.", "No problem. No.",
    ],
    None: [
        "", "  ", "...", "Maybe", "I'm not sure.", "I don't know", "Yes or no", "yes/no", "Yesterday", "Nobody knows",
        "It is not clear if there is a dog.", "Sorry, I can't help with that.", "The image shows skis.", "Noodles",
        "<think>Yes, it might", "No idea.", "It is difficult to tell.", "I'm sorry, but I cannot do that.",
        "No problem!", "10", "Certainly! I can't tell.", "No one can tell.",
    ],
}  # fmt: skip


@pytest.mark.parametrize("question", [None, "Is there a dog in the image?"])
def test_real_answers(question):
    expected = {answer: reading for reading, answers in ANSWERS.items() for answer in answers}
    assert {answer: parse_answer(answer, question) for answer in expected} == expected


def test_a_description_is_read_by_the_object_asked_about():
    answer = "There is a puppy on the grass, and no cat."
    asked = [f"Is there a {name} in the image?" for name in ("dog", "cat", "kite")]
    assert [parse_answer(answer, question) for question in asked] == ["yes", "no", None]


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(
    st.text(), st.text(), st.sampled_from(["yes", "no"]), st.sampled_from(["{}.", "**{}**.", " {}!\n", "Answer: {}."])
)
def test_a_leading_verdict_decides_whatever_follows(rest, subject, verdict, layout):
    question = f"Is there a {subject} in the image?"
    assert parse_answer(rest, question) in ("yes", "no", None)
    assert parse_answer(f"{layout.format(verdict.upper())} {rest}", question) == verdict


def test_pope_worked_example():
    scores = score_pope(["Yes", "Yes", "No", "Yes", "No", ""], ["yes", "yes", "yes", "no", "no", "no"]).scores
    expected = {"accuracy": 3 / 6, "precision": 2 / 4, "recall": 2 / 3, "f1": 4 / 7, "yes_ratio": 3 / 6}
    assert scores == pytest.approx({**expected, "unparsed": 1, "unparsed_ratio": 1 / 6})
    assert score_pope(["Yes"] * 4, ["yes", "no", "no", "no"]).scores["yes_ratio"] == 1


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.tuples(st.sampled_from(["yes", "no", ""]), st.sampled_from(["yes", "no"])), min_size=1))
def test_an_unparsed_answer_never_raises_a_score(rows):
    answers, labels = zip(*rows, strict=True)
    before, after = score_pope(answers, labels).scores, score_pope(["", *answers[1:]], labels).scores
    assert all(after[name] <= before[name] for name in ("accuracy", "precision", "recall", "f1"))


def test_real_pope_files(shared):
    answers, questions = shared / "pope/answers", shared / "pope/questions"
    rows = [
        [json.loads(line) for line in path.read_text().splitlines()]
        for path in (answers / "llava15_adversarial.jsonl", questions / "coco_pope_adversarial.json")
    ]
    plain = score_pope_file(answers / "llava15_adversarial.jsonl", questions / "coco_pope_adversarial.json").scores
    assert plain["accuracy"] == np.mean([a["text"].lower() == q["label"] for a, q in zip(*rows, strict=True)])
    free = score_pope_file(answers / "llava_popular_free_text.jsonl", questions / "coco_pope_popular.json").scores
    # Published by a scorer that looks for "yes", and so misreads a few answers such as "There is a chair."
    assert (free["accuracy"], free["f1"], free["yes_ratio"]) == pytest.approx((0.592, 0.6949, 0.8373), abs=0.01)
    with pytest.raises(InputError, match="answers 500 of the 3000"):
        score_pope_file(answers / "llava15_popular_incomplete.jsonl", questions / "coco_pope_popular.json")
    with pytest.raises(InputError, match="another set of questions"):
        score_pope_file(answers / "llava15_adversarial.jsonl", questions / "coco_pope_random.json")


def test_intervals_resample_images():
    rng = random.Random(0)
    answers = [rng.choice(["yes", "no"]) for _ in range(400)]
    value, low, high = score_pope(answers, ["yes"] * 400).intervals()["accuracy"]
    assert high - low == pytest.approx(2 * 1.96 * (value * (1 - value) / 400) ** 0.5, rel=0.1)
    # Five copies of each answer about one image add no information.
    copies = score_pope(answers * 5, ["yes"] * 2000, list(range(400)) * 5)
    assert copies.intervals()["accuracy"] == pytest.approx((value, low, high))


def test_paired_differences_see_what_separate_intervals_cannot():
    before = ["A dog.", "A cat."] * 100
    after = ["A dog."] * 16 + before[16:]
    first = score_chair(before, [["dog"]] * 200)
    second = score_chair(after[::-1], [["dog"]] * 200, range(199, -1, -1))
    difference = paired_differences(first.tally, second.tally)["chair_s"]
    assert difference.value == pytest.approx(-0.04) and difference.excludes_zero
    assert second.intervals()["chair_s"].high > first.scores["chair_s"]
    assert paired_differences(first.tally, first.tally)["chair_s"] == (0, 0, 0)
    with pytest.raises(InputError, match=r"different images.*199"):
        paired_differences(first.tally, score_chair(before[:-1], [["dog"]] * 199).tally)


SCENES = {1: ["fork"], 2: ["fork", "knife"], 3: ["car"], 4: ["car", "bus"], 5: ["car", "apple"], 6: []}


def test_question_settings():
    sets = build_pope_questions(SCENES)

    def absent(setting, sets=sets):
        return [row["object"] for row in sets[setting] if row["image"] == 1 and row["label"] == "no"]

    assert (absent("popular"), absent("adversarial")) == (["car"], ["knife"])
    assert absent("adversarial", build_pope_questions(SCENES, {1: ["knife"]})) == ["car"]
    for rows in sets.values():
        assert [row["label"] for row in rows] == ["yes", "no"] * 8
        assert all((row["object"] in SCENES[row["image"]]) == (row["label"] == "yes") for row in rows)
        assert len({(row["image"], row["object"]) for row in rows}) == 16
        assert "Is there an apple in the image?" in [row["text"] for row in rows]
    assert sets == build_pope_questions(dict(reversed(SCENES.items()))) != build_pope_questions(SCENES, seed=1)
    assert {row["image"] for row in build_pope_questions(SCENES, num_images=3)["random"]} == {2, 4, 5}
    with pytest.raises(InputError, match="No question"):
        build_pope_questions({1: ["dog"]})


def test_questions_then_score_pope(tmp_path, capsys):
    (tmp_path / "objects.json").write_text(json.dumps(SCENES))
    build = ["questions", "--annotations", tmp_path / "objects.json", "--output_dir", tmp_path]
    assert run(capsys, *build)[0] == run(capsys, *build)[0] == 0
    assert "--overwrite" in run(capsys, *build, "--seed", 1)[2]
    questions = tmp_path / "popular.jsonl"
    rows = [json.loads(line) for line in questions.read_text().splitlines()]
    answers = [{"question_id": row["question_id"], "text": row["label"]} for row in rows]

    def score(records, *flags):
        write_jsonl(tmp_path / "answers.jsonl", records)
        return run(capsys, "score", "pope", tmp_path / "answers.jsonl", "--questions", questions, *flags)

    assert json.loads(score(answers, "--json")[1])["accuracy"] == 1
    assert score(answers[::-1]) == score(answers)
    assert "missing: 1." in score(answers[1:])[2]
    assert "duplicate question ids: 2." in score([*answers, answers[1]])[2]
    assert "set aside: 1." in score([*answers, {"question_id": 99, "text": "no"}])[1]


def test_answers_in_a_table_must_belong_to_the_questions(tmp_path, capsys):
    questions, answers = tmp_path / "questions.jsonl", tmp_path / "answers.csv"
    write_jsonl(questions, [{"question_id": 1, "text": "Is there a dog in the image?", "label": "yes"}])
    command = ["score", "pope", answers, "--questions", questions, "--json", "--column", "output"]
    answers.write_text("question_id,question,answer,output\n1,Is there a cat in the image?,yes,0\n")
    assert "another set of questions" in run(capsys, *command)[2]
    answers.write_text(answers.read_text().replace("cat", "dog"))
    scores = json.loads(run(capsys, *command)[1])
    assert (scores["accuracy"], scores["unparsed"]) == (0, 0)


def test_score_chair_on_a_detectors_labels(tmp_path, capsys):
    captions, labels, output = tmp_path / "captions.csv", tmp_path / "labels.json", tmp_path / "rows.jsonl"
    captions.write_text("file_name,caption,alt_text\nshop_1.jpg,A bus.,A dog and a cat.\nshop_2.jpg,A bus.,\n")
    document = {
        "images": [{"id": 10**14 + number, "file_name": f"shop_{number}.jpg"} for number in (1, 2)],
        "categories": [{"id": 1, "name": "dog"}, {"id": 2, "name": "cat"}],
        "annotations": [{"image_id": 10**14 + 1, "category_id": 1}],
        "uncertain_annotations": [{"image_id": 10**14 + 1, "category_id": 2}],
    }
    labels.write_text(json.dumps(document))
    shown = run(
        capsys, "score", "chair", captions, "--annotations", labels, "--column", "alt_text", "--output", output
    )[1]
    assert "1 of 2 captions (1 empty)" in shown
    first, second = map(json.loads, output.read_text().splitlines())
    assert (first["image_id"], first["chair_s"], first["unsure"]) == ("shop_1.jpg", 0, ["cat"])
    assert (second["image_id"], second["non_answer"]) == ("shop_2.jpg", "empty")


def test_score_chair_command(tmp_path, capsys, word_list):
    captions, labels, output = tmp_path / "captions.jsonl", tmp_path / "objects.json", tmp_path / "rows.jsonl"
    write_jsonl(captions, [{"image_id": index, "caption": text} for index, text in enumerate(CAPTIONS)])
    labels.write_text(json.dumps(dict(enumerate(OBJECTS))))
    command = ["score", "chair", str(captions), "--annotations", str(labels)]
    assert re.search(r"default protocol.*CHAIRi \(%\) +40.0.*cat +1", run(capsys, *command)[1], re.DOTALL)
    result = json.loads(run(capsys, *command, "--json", "--output", output)[1])
    assert (result["protocol"], result["chair_i"], len(result["intervals"]["recall"])) == ("default", 0.4, 2)
    assert json.loads(output.read_text().splitlines()[1])["mentions"] == [{"name": "bus", "start": 2, "end": 5}]
    assert "overwrite" in run(capsys, *command, "--output", captions)[2]

    command += ["--protocol", "reference", "--synonyms", str(word_list), "--json"]
    script = (
        f"import sys; from trl_vlm_halluc.cli.main import main; main({command!r});"
        "assert not {'torch', 'transformers', 'datasets', 'evaluate'} & set(sys.modules)"
    )
    result = json.loads(subprocess.run([sys.executable, "-c", script], check=True, capture_output=True).stdout)
    assert (result["protocol"], result["recall"]) == ("reference", 1 / 4)


@pytest.fixture
def evaluate_offline(monkeypatch, tmp_path):
    import evaluate

    monkeypatch.setattr(evaluate.config, "HF_EVALUATE_OFFLINE", True)
    monkeypatch.setattr(evaluate.config, "HF_METRICS_CACHE", tmp_path)
    return evaluate


@pytest.mark.parametrize("name", ["chair", "object_f1", "pope"])
def test_metric_card_examples_hold(evaluate_offline, name):
    card = (Path(metric_path(name)) / "README.md").read_text()
    example = card.split("```python")[1].split("```")[0]
    assert "assert" in example
    exec(example, {})


def test_evaluate_reads_a_bare_string_as_one_object(evaluate_offline):
    chair = evaluate_offline.load(metric_path("chair"))
    chair.add(prediction="A bus.", reference="bus")
    assert chair.compute(predictions=["Fog.", "A dog.", "A cat."], references=[[], "dog", ["cat"]])["f1"] == 1
    with pytest.raises(InputError, match="must be lists"):
        chair.compute(predictions="A dog.", references=["dog"])
    with pytest.raises(InputError, match="not text: 1"):
        chair.compute(predictions=["A dog.", ["A cat."]], references=[["dog"], ["cat"]])
