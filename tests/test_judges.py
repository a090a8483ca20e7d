"""`score cceval`, `score judge` and `score quality`."""

import json
import re
from pathlib import Path

import pytest
from api_server import Ending, serve
from PIL import Image

from trl_vlm_halluc.cli.main import main
from trl_vlm_halluc.data import write_jsonl
from trl_vlm_halluc.evaluation import score_cceval
from trl_vlm_halluc.evaluation.judge import CRITERIA


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with serve(monkeypatch) as running:
        yield running


@pytest.fixture
def score(server, capsys):
    def run(*words, status=0):
        assert main(["score", *words, "--json"]) == status
        output = capsys.readouterr()
        return output.err if status else json.loads(output.out)

    return run


def write_captions(path, captions):
    write_jsonl(path, [{"image_id": key, "caption": text} for key, text in captions.items()])


@pytest.fixture
def cceval(score):
    labels = {1: ["Puppy", "lamp post", "cloud"], 2: ["anvil"], 3: ["kettle"]}
    records = [{"image_id": key, "objects": [{"names": [name]} for name in names]} for key, names in labels.items()]
    Path("objects.json").write_text(json.dumps(records))
    write_captions("c.jsonl", {"1.jpg": "dog, cloud, tuba", "2.jpg": "anvil", "3.jpg": "fog"})
    flags = ["--annotations", "objects.json", "--model_name_or_path", "openai:m", "--output", "verdicts.jsonl"]
    return lambda status=0: score("cceval", "c.jsonl", *flags, status=status)


def reader(call):
    """Overlooks the identical labels, and makes one up for the tuba."""
    if caption := re.search(r'^Caption: "(.*)"', call.prompt, re.MULTILINE):
        return (
            f"Here {{it}} is:\n```json\n{json.dumps({'objects': re.findall(r'\w{3,}(?<!fog)', caption[1]) * 2})}\n```"
        )
    return json.dumps({"Dog": ["puppy"], "cloud": [], "tuba": ["trumpet"], "anvil": []})


def test_cceval_counts_what_the_model_extracts_and_matches(server, cceval):
    server.respond = reader
    result = cceval()
    assert [result[key] for key in ("cceval_s", "cceval_i", "coverage", "captions")] == [1 / 3, 1 / 4, 3 / 5, 3]
    first = json.loads(Path("verdicts.jsonl").read_text().splitlines()[0])
    assert (first["true"], first["invented"], first["missed"]) == (["cloud", "dog"], ["tuba"], ["lamp post"])
    assert len(server.calls) == 5


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (Ending("refusal"), "refused"),
        (Ending("length", "{}", 4096), "token_limit"),
        ("None.", "unreadable"),
        ("{}", "unreadable"),
    ],
)
@pytest.mark.parametrize("step", ['Caption: "anvil"', 'Mentioned: ["anvil"]'])
def test_cceval_never_counts_a_failed_step_as_clean(server, cceval, step, reply, reason):
    server.respond = lambda call: reply if step in call.prompt else reader(call)
    result = cceval()
    assert (result["cceval_s"], result["unscored"]) == (1 / 2, {"2.jpg": reason})


def test_cceval_leaves_out_reasoning_non_answers_and_doubted_objects(server):
    server.respond = lambda call: f'<think>{{"objects": ["anvil"]}}</think>{reader(call)}'
    captions = {1: "<think>tuba</think>dog, cloud", 2: "I cannot view images."}
    result = score_cceval(captions, {1: ["cloud"], 2: []}, "openai:m", uncertain={1: ["puppy"]})
    assert [(row["true"], row["unsure"], row["invented"]) for row in result.per_caption] == [(["cloud"], ["dog"], [])]
    assert (result.tally.scores()["coverage"], result.non_answers) == (1, {2: "refused"})


@pytest.fixture
def judge(score):
    Path("photos").mkdir()
    for number in range(12):
        Image.new("RGB", (20 + number, 20)).save(f"photos/{number}.png")
    write_captions("poor.jsonl", {f"{number}.png": f"poor {20 + number}" for number in range(12)})
    write_captions("good.jsonl", {number: f"good {20 + number}" for number in reversed(range(12))})
    flags = ["--images", "photos", "--model_name_or_path", "anthropic:m", "--output", "verdicts.jsonl"]
    return lambda status=0: score("judge", "poor.jsonl", "good.jsonl", *flags, status=status)


def marker(call, best=8):
    shown = re.findall(rf'^Description (\d): "(\w+) {call.image.width}"', call.prompt, re.MULTILINE)
    return json.dumps({number: dict.fromkeys(CRITERIA, best if word == "good" else 3) for number, word in shown})


def test_the_judge_sees_a_shuffled_order_and_marks_return_to_their_system(server, judge):
    server.respond = marker
    result = judge()
    assert [result["scores"][name]["accuracy"] for name in ("poor.jsonl", "good.jsonl")] == [3, 8]
    assert result["differences"]["good.jsonl"]["total"] == 25
    assert 0 < sum('Description 1: "good' in call.prompt for call in server.calls) < 12
    assert not any(".jsonl" in call.prompt for call in server.calls)


def test_the_judge_leaves_out_unusable_verdicts(server, judge):
    server.respond = lambda call: Ending("refusal")
    assert "no usable verdict on any image" in judge(status=1)
    server.respond = lambda call: (
        '{"1": {}}' if call.image.width == 20 else marker(call, 11 if call.image.width == 21 else 8)
    )
    result = judge()
    assert (result["images"], result["unscored"]) == (10, {"0.png": "unreadable", "1.png": "mark out of range"})


def test_the_judge_needs_the_same_images_from_each_system(judge):
    write_captions("good.jsonl", {"0.png": "good"})
    assert "good.jsonl has no caption for 1.png" in judge(status=1)
    write_captions("good.jsonl", {"other.png": "good"})
    assert "not among the photos: other.png" in judge(status=1)


def test_verdicts_never_replace_the_captions(score, cceval):
    flags = ["--annotations", "objects.json", "--model_name_or_path", "openai:m", "--output", "./c.jsonl"]
    assert "would overwrite the input" in score("cceval", "c.jsonl", *flags, status=1)


def test_quality_pairs_captions_with_their_references(score):
    texts = {1: "A dog runs across a green field.", 2: "Two old boats lie on the sand."}
    references = [{"image_id": key, "caption": text} for key, text in texts.items()]
    Path("references.json").write_text(json.dumps({"annotations": references}))
    Path("objects.json").write_text(json.dumps({3: ["dog"]}))
    write_captions("c.jsonl", {3: "A dog.", 2: texts[2], 1: texts[1]})
    result = score("quality", "c.jsonl", "--annotations", "references.json", "objects.json", "--metrics", "bleu")
    assert (result["bleu"], result["length"], result["without_references"]) == (pytest.approx(1), 7, [3])
    write_captions("c.jsonl", {3: "A dog."})
    assert "has reference captions" in score("quality", "c.jsonl", "--annotations", "objects.json", status=1)
