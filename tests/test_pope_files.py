"""POPE's answers as other tools save them."""

import csv
import json
import random

import numpy as np
import openpyxl
import pytest

from trl_vlm_halluc.cli.main import main
from trl_vlm_halluc.data import read_captions, write_jsonl
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.evaluation import score_pope_file, score_pope_settings
from trl_vlm_halluc.metrics import score_pope
from trl_vlm_halluc.metrics.pope import PopeSettings

# Each setting asks about a dog, which is there, and three absent objects. The model says yes to animals.
ABSENT = {"adversarial": "cat horse cow", "popular": "cat car cup", "random": "kite car bus"}
ACCURACY = {"adversarial": 1 / 4, "popular": 3 / 4, "random": 1}
ROWS = [
    {
        "question_id": number,
        "question": f"Is there a {name} in the image?",
        "label": "yes" if name == "dog" else "no",
        "setting": setting,
        "said": "Yes" if name in ("dog", "cat", "horse", "cow") else "No",
    }
    for setting, absent in ABSENT.items()
    for number, name in enumerate(["dog", *absent.split()], 1)
]


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for setting in ABSENT:
        write_jsonl(f"{setting}.json", [row | {"image": "a.jpg"} for row in ROWS if row["setting"] == setting])
    return [f"{setting}.json" for setting in ABSENT]


def accuracies(records, questions):
    write_jsonl("answers.jsonl", random.Random(0).sample(records, len(records)))
    return {
        name: own.scores["accuracy"] for name, own in score_pope_settings("answers.jsonl", questions).settings.items()
    }


def llava(prompts, order=("adversarial", "random", "popular")):
    return [
        {"question_id": row["question_id"] + 10**7 * order.index(row["setting"]), "text": row["said"]}
        | ({"prompt": row["question"] + "\nAnswer in one word."} if prompts else {})
        for row in ROWS
    ]


def lmms_eval(doc):
    return [
        {
            "doc_id": number,
            "target": row["label"],
            "filtered_resps": [row["said"]] if doc else row["said"],
            "pope_accuracy": {"question_id": str(row["question_id"]), "prediction": row["said"].lower()},
            "input": row["question"],
        }
        | (
            {"doc": {"id": str(number), "answer": row["label"], "category": row["setting"], "image_source": "a"}}
            if doc
            else {}
        )
        for number, row in enumerate(ROWS)
    ]


@pytest.mark.parametrize(
    "records", [llava(True), llava(False), llava(True, list(ABSENT)), lmms_eval(True), lmms_eval(False)]
)
def test_one_file_holds_every_setting(files, records):
    assert accuracies(records, files) == ACCURACY
    assert accuracies(records, ["popular.json"]) == {"popular": 3 / 4}
    assert score_pope_file("answers.jsonl", "popular.json").set_aside == 8
    with pytest.raises(InputError, match=r"3 of the 4 questions in popular\.json.*missing: 4"):
        accuracies(records[:7] + records[8:], files)
    with pytest.raises(InputError, match="duplicate"):
        accuracies([*records, records[0]], files)


@pytest.mark.parametrize(
    ("records", "message"),
    [
        (llava(True)[:4], "another set of questions"),
        (llava(False)[:4], "no answers of their own for popular"),
        (llava(False)[:4] + llava(False)[8:], "neither its prompts nor the name of popular"),
    ],
)
def test_one_settings_answers_never_pass_for_anothers(files, records, message):
    with pytest.raises(InputError, match=message):
        accuracies(records, files)


def test_question_files_with_ids_of_their_own(files):
    for setting in ABSENT:
        rows = zip(ROWS, llava(False), strict=True)
        write_jsonl(f"{setting}.json", [row | answer for row, answer in rows if row["setting"] == setting])
    assert accuracies(llava(False), files) == ACCURACY
    assert accuracies(llava(False), files[1:2]) == {"popular": 3 / 4}


def test_a_log_is_scored_by_its_own_labels(files, tmp_path):
    assert accuracies(lmms_eval(True), []) == ACCURACY
    assert accuracies(lmms_eval(False), []) == {"part_1": 1 / 4, "part_2": 3 / 4, "part_3": 1}
    (tmp_path / "pope.json").write_text(json.dumps({"args": {}, "logs": lmms_eval(True)}))
    assert score_pope_settings("pope.json").mean()["accuracy"].value == pytest.approx(2 / 3)
    with pytest.raises(InputError, match="Give --questions"):
        accuracies(llava(True), [])


def test_captions_in_a_log(tmp_path):
    log = {"doc_id": 0, "target": "['dog']", "filtered_resps": "A cat.", "coco_cap_recall": {"image_id": 42}}
    write_jsonl(tmp_path / "log.jsonl", [log])
    assert read_captions(tmp_path / "log.jsonl") == {42: "A cat."}


@pytest.mark.parametrize("name", ["log.xlsx", "log.tsv", "log.json"])
def test_vlmevalkit(files, tmp_path, name):
    table = [["index", "question", "answer", "category", "prediction"]]
    for index, row in enumerate({row["question"]: row for row in ROWS}.values()):
        settings = ",".join(own["setting"] for own in ROWS if own["question"] == row["question"])
        table.append([index, row["question"], row["label"].title(), settings, row["said"]])
    book = openpyxl.Workbook()
    for row in table:
        book.active.append(row)
    book.save("log.xlsx")
    with open("log.tsv", "w", newline="") as file:
        csv.writer(file, delimiter="\t", quoting=csv.QUOTE_ALL).writerows(table)
    (tmp_path / "log.json").write_text(json.dumps([dict(zip(table[0], row, strict=True)) for row in table[1:]]))

    scored = score_pope_settings(name)
    assert ({key: own.scores["accuracy"] for key, own in scored.settings.items()}, scored.set_aside) == (ACCURACY, 0)
    with pytest.raises(InputError, match="leave out --questions"):
        score_pope_settings(name, files)


def test_a_mistyped_setting_is_no_fourth_one_in_the_mean(files):
    log = [
        {"index": index, "question": "Is there a dog?", "answer": "Yes", "category": setting, "prediction": "Yes"}
        for index, setting in enumerate(["random", "popular", "random."])
    ]
    with pytest.raises(InputError, match="but not those with the question ids 2"):
        accuracies(log, [])


def test_a_damaged_workbook_is_named(tmp_path):
    (tmp_path / "log.xlsx").write_text("index,prediction")
    with pytest.raises(InputError, match=r"log\.xlsx cannot be read"):
        score_pope_settings(tmp_path / "log.xlsx")


def test_the_mean_draws_a_photo_for_all_settings_at_once():
    result = score_pope(random.Random(0).choices(["yes", "no"], k=200), ["yes"] * 200)
    mean = PopeSettings({"a": result, "b": result}).mean()
    assert mean["accuracy"] == pytest.approx(result.intervals()["accuracy"])


def test_llavas_own_answers(shared, capsys):
    folder = shared / "pope/llava_eval"
    expected = {"coco_pope_random": 0.8714, "coco_pope_popular": 0.8625, "coco_pope_adversarial": 0.8446}
    command = ["score", "pope", f"{folder}/llava-v1.5-13b.jsonl", "--questions"]
    assert main([*command, *(f"{folder}/{name}.json" for name in expected), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert {name: own["f1"] for name, own in result["settings"].items()} == pytest.approx(expected, abs=5e-5)
    assert (result["mean"]["f1"], result["set_aside"]) == pytest.approx((np.mean(list(expected.values())), 0), abs=5e-5)
    assert main([*command, f"{shared}/pope/questions/coco_pope_random.json"]) == 1
    assert "another revision" in capsys.readouterr().err


def test_repope(shared):
    answers, questions = shared / "pope/answers/llava15_adversarial.jsonl", shared / "pope/repope"
    said = {row["question_id"]: row["text"].lower() for row in map(json.loads, answers.read_text().splitlines())}
    asked = map(json.loads, (questions / "coco_repope_adversarial.json").read_text().splitlines())
    result = score_pope_file(answers, questions / "coco_repope_adversarial.json")
    assert result.scores["accuracy"] == np.mean([said[row["question_id"]] == row["label"] for row in asked])
    assert (len(result.parsed), result.set_aside) == (2684, 316)
    with pytest.raises(InputError, match="incomplete"):
        score_pope_file(answers.with_stem("llava15_popular_incomplete"), questions / "coco_repope_popular.json")
