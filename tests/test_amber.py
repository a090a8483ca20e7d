"""`score amber`, its `evaluate` module and `eval --benchmark amber`, on a small benchmark and on the real one."""

import hashlib
import json
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import evaluate
import pytest
from api_server import Ending, Failure, serve
from PIL import Image
from small_amber import ANSWERS, CAPTIONS, PHOTOS, PROMPT, QUESTIONS, RELATIONS, write_amber

from trl_vlm_halluc.cli.main import main
from trl_vlm_halluc.data import read_answers
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.metrics import load_amber, metric_path, score_amber
from trl_vlm_halluc.metrics.amber import files
from trl_vlm_halluc.metrics.amber.words import Words


@pytest.fixture(autouse=True)
def small_amber(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_amber(tmp_path / "amber")


@pytest.fixture
def command(capsys):
    def run(*words, status=0):
        capsys.readouterr()
        assert main(list(map(str, words))) == status, capsys.readouterr().err
        output = capsys.readouterr()
        return output.err if status else json.loads(output.out) if "--json" in words else output.out

    return run


@pytest.fixture
def score(command):
    def run(rows, *flags, status=0):
        rows = [{"id": key, "response": text} for key, text in rows.items()] if isinstance(rows, dict) else rows
        Path("responses.json").write_text(json.dumps(rows))
        return command("score", "amber", "responses.json", "--data", "amber", *flags, status=status)

    return run


@pytest.mark.parametrize("name", ["responses/llava.json", "responses/instructblip.json"])
def test_the_published_scores_are_reproduced(shared, command, name):
    expected = json.loads((shared / "amber/expected.json").read_text())[name]
    scores = command("score", "amber", shared / "amber" / name, "--data", shared / "amber", "--json")
    assert {key: round(100 * scores[key], 1) for key in expected} == expected


def test_the_checksums_are_those_of_the_real_files(shared):
    digests = [hashlib.sha256(path.read_bytes()).hexdigest() for path in load_amber(shared / "amber").paths]
    assert digests == list(files.SHA256.values())


@pytest.mark.parametrize(
    ("photo", "caption", "chair", "cover", "cog"),
    [
        (1, "The birds sit by a bird on the sofas.", 2 / 3, 1 / 3, 1 / 2),  # plurals, and repeats
        (1, "A bike is by the couches.", 1 / 2, 1 / 3, 1 / 2),  # similar words
        (1, "There is a sign and a bird.", 1 / 2, 0, 1 / 2),  # a safe word is a mention, and covers nothing
        (1, "There is a man and another man.", 0, 1 / 3, 0),  # only the first match
        (1, "They will watch the Bird.", 0, 0, 0),  # a verb, and a capital
        (2, "There is a dog.", 0, 1 / 2, 0),  # an exact match is not tried against "cat"
        (2, "There is a cat.", 0, 1 / 2, 1 / 2),  # similar to "dog", and expected too
        (2, "<think>It may be a bird.</think>There is a dog.", 0, 1 / 2, 0),
    ],
)
def test_the_rules_for_a_description(photo, caption, chair, cover, cog):
    scores = score_amber({photo: caption}, "amber", partial=True).summary()
    assert [scores[key] for key in ("chair", "cover", "hal", "cog")] == [chair, cover, chair > 0, cog]


def test_plurals_are_read_as_wordnet_reads_them():
    words = Words({"bench", "cherry", "child", "glass", "glasses", "knife", "man", "shelf", "vase"})
    text = "The benches, the cherries, the children, the glasses, the knives, the men, the shelves and the vases."
    assert [own.name for own in words.mentions(text)] == ["bench", "cherry", "child", "glass", "knife", "shelf"]


def test_relations_come_first_and_mentions_have_their_spans():
    caption = 'A "big" sign, and a man by the birds.'
    row = score_amber({1: caption}, "amber", partial=True).matches[1].row()
    assert [caption[own["start"] : own["end"]] for own in row["mentions"]] == ["sign", "man", "birds"]
    assert (row["missed"], row["invented"]) == (["man", "sofa"], ["bird"])


def test_a_non_answer_is_not_a_faultless_description(score):
    scores = score(CAPTIONS | {2: "I'm sorry, I can't help with that."}, "--json")
    assert (scores["hal"], scores["images"], scores["non_answers"]) == (1, 1, {"refused": 1})


def test_no_is_the_positive_class_in_each_dimension(score):
    scores = score(ANSWERS, "--json")
    accuracy = {name: own["accuracy"] for name, own in scores["discriminative"].items()}
    assert accuracy == {
        "overall": 5 / 8, "existence": 1, "attribute": 1 / 4, "state": 0, "number": 0, "action": 1, "relation": 1
    }  # fmt: skip
    overall = scores["discriminative"]["overall"]
    assert [overall[key] for key in ("precision", "recall", "no_ratio", "unparsed")] == [3 / 4, 3 / 5, 1 / 2, 1]
    assert "chair" not in scores and '3 answers are not exactly "Yes" or "No"' in score(ANSWERS)
    assert list(score({3: "No", 4: "No"}, "--json")["discriminative"]) == ["existence"]


def test_evading_a_question_scores_as_answering_it_wrongly(score):
    wrong, evaded = (score(ANSWERS | {5: text}, "--json")["discriminative"]["overall"] for text in ("No", "Maybe"))
    assert [evaded[key] for key in ("precision", "f1", "unparsed")] == [wrong["precision"], wrong["f1"], 2]


def test_responses_are_joined_by_id_and_the_column_is_never_guessed(score):
    rows = [{"id": key, "response": text} for key, text in (CAPTIONS | ANSWERS).items()]
    scores = score(rows, "--json")
    assert score(rows[::-1], "--json") == scores
    both = [row | {"output": "No."} for row in rows]
    assert "--column" in score(both, status=1) and score(both, "--column", "response", "--json") == scores
    assert "duplicate question ids: 1" in score([*rows, rows[0]], status=1)
    assert "not AMBER's: 0" in score({0: "A dog."} | CAPTIONS, status=1)
    assert "1 ids are missing: 1" in score(rows[1:], status=1)
    assert "1 responses are missing" in score(rows[1:], "--partial")


def test_a_damaged_or_absent_data_file_is_named(score):
    Path("amber/data/annotations.json").write_text('[{"id": 1}]')
    assert "annotations.json is damaged" in score(CAPTIONS, status=1)
    Path("amber/data/relation.json").unlink()
    assert "has no relation.json" in score(CAPTIONS, status=1)


def test_the_files_are_downloaded_once_and_checked(monkeypatch):
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory="amber/data"))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(files, "URL", f"http://127.0.0.1:{server.server_port}")
    try:
        with pytest.raises(InputError, match="checksum"):
            load_amber()
        for name in files.SHA256:
            monkeypatch.setitem(files.SHA256, name, hashlib.sha256(Path("amber/data", name).read_bytes()).hexdigest())
        cached = load_amber().paths[0]
        shutil.rmtree("amber")
        assert load_amber().relations == RELATIONS
        cached.write_text("[]")
        with pytest.raises(InputError, match=r"404.*--data"):
            load_amber()
    finally:
        server.shutdown()
        server.server_close()


def test_the_evaluate_module_agrees_with_the_command(score):
    amber, responses = evaluate.load(metric_path("amber")), CAPTIONS | ANSWERS
    result = amber.compute(predictions=list(responses.values()), references=list(responses), data="amber")
    assert result == score(responses, "--json")
    with pytest.raises(InputError, match="duplicate ids: 1"):
        amber.compute(predictions=["A dog.", "A cat."], references=[1, 1], data="amber")


def simulated(call):
    """A photo's width is 40 and its number."""
    photo = call.image.width - 40
    asked = {(n, text): ANSWERS[key] for key, (n, text, _, _) in QUESTIONS.items()}
    return asked.get((photo, call.prompt), CAPTIONS[photo])


@pytest.fixture
def server(monkeypatch):
    Path("photos").mkdir()
    for name, width in ("AMBER_1.jpg", 41), ("AMBER_2.jpg", 42), ("other.jpg", 50):
        Image.new("RGB", (width, 30), "teal").save(f"photos/{name}")
    with serve(monkeypatch) as running:
        running.respond = simulated
        yield running


@pytest.fixture
def run_eval(server, command):
    flags = ["--benchmark", "amber", "--data", "amber", "--model_name_or_path", "openai:m", "--images", "photos"]
    return lambda folder, *more, status=0: command("eval", *flags, "--output_dir", folder, *more, status=status)


def test_eval_resumes_and_scores_as_its_responses_file_does(server, run_eval, command, score):
    server.respond = lambda call: Failure(500) if call.image.width == 42 else simulated(call)
    run_eval("out", "--concurrency", 1, "--max_retries", 0, status=1)
    server.respond = simulated
    results = run_eval("out", "--json")
    assert [call.prompt for call in server.calls if call.image.width == 41].count(PROMPT) == 1
    assert results["amber"] == score(CAPTIONS | ANSWERS, "--json")
    assert results["amber"] == command("score", "amber", "out/amber_responses.jsonl", "--data", "amber", "--json")
    assert "claims" in results and 'class="invented" title="bird"' in Path("out/report.html").read_text()
    assert "another `eval` job" in run_eval("out", "--no_pope", status=1)

    server.respond = lambda call: "There is a dog."
    run_eval("dogs", "--no_pope")
    comparison = command("compare", "out", "dogs", "--json")
    assert comparison["chair"]["differences"]["dogs"]["cog"] == -1 / 4 and not comparison["curves"]
    assert any(note.startswith("AMBER existence is left out") for note in comparison["notes"])


def test_eval_runs_a_local_model(server, run_eval, tiny_model_dir):
    printed = run_eval("out", "--model_name_or_path", tiny_model_dir, "--max_new_tokens", 20)
    assert all(text in printed for text in ("Cover (%)", "AMBER overall, 2 images")) and not server.calls
    assert sorted(read_answers("out/amber_responses.jsonl")) == [*PHOTOS, *QUESTIONS]
    assert "POPE" not in printed and "CHAIRs" not in Path("out/report.html").read_text()


def test_eval_counts_a_refusal_as_no_answer_and_notes_absent_photos(server, run_eval):
    server.respond = lambda call: Ending("refusal", "No, I can't.") if "bird" in call.prompt else simulated(call)
    Path("photos/AMBER_2.jpg").unlink()
    results = run_eval("out", "--json")
    assert results["amber"]["discriminative"]["existence"]["accuracy"] == 0
    assert "1 refused" in results["notes"][0] and "Only 1 of AMBER's 2 photos" in results["notes"][1]
    Path("photos/AMBER_1.jpg").unlink()
    assert "None of these photos is AMBER's" in run_eval("none", status=1)


def test_eval_refuses_the_flags_of_another_benchmark(run_eval):
    assert "--protocol would do nothing" in run_eval("out", "--protocol", "reference", status=1)
    assert "--data would do nothing" in run_eval("out", "--benchmark", "chair", status=1)
