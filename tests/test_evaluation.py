"""`caption`, `eval`, `compare` and the report, through the command, with a simulated model behind a real SDK."""

import json
import os
import shutil

import pytest
from api_server import KEY, Ending, Failure, serve
from PIL import Image

from trl_vlm_halluc.cli.main import main
from trl_vlm_halluc.clients import load_client
from trl_vlm_halluc.data import load_images, read_captions
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.evaluation import evaluate_model, load_evaluation
from trl_vlm_halluc.evaluation.hard_prompts import HARD_PROMPTS
from trl_vlm_halluc.evaluation.overlap import check_overlap
from trl_vlm_halluc.prompts import DEFAULT_PROMPT
from trl_vlm_halluc.vision import image_digest

# A photo's width is its id, which is how the simulated model sees what is in it.
OBJECTS = {41: ["dog", "bench"], 42: ["cat", "bed"], 43: ["bus", "person"], 44: ["dog", "person"]}


def simulated(call):
    """The model "honest" names a photo's first object and answers rightly. Any other adds a kite, and says yes."""
    there, honest = OBJECTS[call.image.width], call.body["model"] == "honest"
    if call.prompt.startswith("Is there"):
        return "Yes." if not honest or any(f" {name} " in call.prompt for name in there) else "No."
    return f"A {there[0]}." if honest else f"A {there[0]} and a kite."


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    os.mkdir("photos")
    for image_id in OBJECTS:
        Image.new("RGB", (image_id, 30), "teal").save(f"photos/COCO_val2014_{image_id:012}.jpg")
    (tmp_path / "objects.json").write_text(json.dumps(OBJECTS))
    with serve(monkeypatch) as running:
        running.respond = simulated
        yield running


@pytest.fixture
def command(server, capsys):
    def run(*words, status=0):
        capsys.readouterr()
        assert main([str(word) for word in words]) == status, capsys.readouterr().err
        output = capsys.readouterr()
        return output.err if status else json.loads(output.out) if "--json" in words else output.out

    return run


@pytest.fixture
def evaluate(command):
    def run(model, *flags, folder=None, status=0):
        data = ["--images", "photos", "--annotations", "objects.json", "--output_dir", folder or model]
        return command("eval", "--model_name_or_path", f"openai:{model}", *data, "--json", *flags, status=status)

    return run


def refuse(image_id, ending):
    return lambda call: ending if call.image.width == image_id else simulated(call)


def test_caption_writes_json_lines_and_resumes(server, command, tmp_path):
    flags = ["--model_name_or_path", "anthropic:honest", "--images", "photos", "--output", "out/captions.jsonl"]
    server.respond = refuse(43, Failure(500))
    command("caption", *flags, "--concurrency", 1, "--max_retries", 0, status=1)
    server.respond = simulated
    command("caption", *flags)
    rows = [json.loads(line) for line in (tmp_path / "out/captions.jsonl").read_text().splitlines()]
    assert rows == [{"image_id": key, "caption": f"A {names[0]}."} for key, names in OBJECTS.items()]
    assert sorted(call.image.width for call in server.calls) == [41, 42, 43, 43, 44]
    assert {(call.prompt, call.limit) for call in server.calls} == {(DEFAULT_PROMPT, 150)}


def test_caption_never_writes_a_refusal_as_a_caption(server, command):
    server.respond = refuse(42, Ending("refusal"))
    error = command(
        "caption", "--model_name_or_path", "openai:m", "--images", "photos", "--output", "c.jsonl", status=1
    )
    assert "42 (refused)" in error
    assert list(read_captions("c.jsonl")) == [41, 43, 44]


def test_caption_gives_whole_sentences_and_eval_scores_all_the_text(server, command, evaluate, caplog):
    endings = {
        41: Ending("length", "A dog sits. Next to a kite and", 150),
        42: Ending("length", "A cat on a", 150),
        43: Ending("stop", "A bus. No people"),
        44: Ending("stop", "Un perro corre por el parque con una persona."),
    }
    server.respond = lambda call: endings[call.image.width]
    texts = {key: ending.text for key, ending in endings.items()}
    flags = ["--model_name_or_path", "openai:m", "--images", "photos", "--output"]
    command("caption", *flags, "whole.jsonl")
    assert read_captions("whole.jsonl") == texts | {41: "A dog sits."} and "first sentence: 42" in caplog.text
    command("caption", *flags, "all.jsonl", "--no-whole_sentences")
    assert read_captions("all.jsonl") == texts
    assert evaluate("m", "--no_pope")["chair"]["per_class"]["kite"]["invented"] == 1


def test_a_caption_in_another_language_is_counted_apart(server, evaluate):
    spanish = "Un gato duerme en la cama de una habitación."
    server.respond = refuse(42, spanish)
    results = evaluate("dreamer", "--no_pope")
    assert (results["chair"]["chair_s"], results["chair"]["non_answers"]) == (1, {"not_english": 1})
    assert results["unanswered"] == {"42": "not_english"}
    server.respond = lambda call: spanish
    assert "4 of 4 photos got no caption" in evaluate("spanish", "--no_pope", status=1)


def test_a_doubted_object_is_not_invented(server, command, tmp_path):
    dataset = load_images("photos", "objects.json")
    doubted = dataset.add_column("uncertain_objects", [["kite"], ["kite"], ["kite"], []])
    assert evaluate_model("openai:dreamer", doubted, "doubted", pope=False).results["chair"]["chair_s"] == 0.25
    assert (tmp_path / "doubted/report.html").read_text().count('class="unsure" title="kite"') == 3
    evaluate_model("openai:dreamer", dataset, "sure", pope=False)
    assert "different labels" in command("compare", "doubted", "sure", status=1)


def test_an_earlier_releases_evaluation_compares_without_its_non_answers(evaluate, command, tmp_path):
    evaluate("honest")
    evaluate("dreamer")
    path = tmp_path / "honest/details.json"
    details = json.loads(path.read_text())
    for photo in details["photos"]:
        del photo["uncertain"], photo["unsure"]
    details["photos"][0]["caption"] = "I'm unable to view images."
    path.write_text(json.dumps(details))
    comparison = command("compare", "honest", "dreamer", "--json", "--report", "report.html")
    assert comparison["chair"]["images"] == 3 and "earlier release scored honest" in comparison["notes"][0]


def test_eval_scores_and_records_how(server, evaluate, command, tmp_path):
    server.respond = lambda call: Ending("length", simulated(call), 150) if call.image.width == 41 else simulated(call)
    results = evaluate("dreamer")
    chair, settings = results["chair"], results["settings"]
    assert [chair[key] for key in ("chair_s", "chair_i", "recall", "length", "cut_off")] == [1, 0.5, 0.5, 5, 0.25]
    assert [settings[key] for key in ("protocol", "prompt", "max_new_tokens")] == ["default", DEFAULT_PROMPT, 150]
    assert results["image_ids"] == list(OBJECTS)
    assert [(pope["accuracy"], pope["yes_ratio"]) for pope in results["pope"].values()] == [(0.5, 1)] * 3
    assert len(server.calls) == len({(call.image.width, call.prompt) for call in server.calls})
    assert not any(KEY in path.read_text() for path in (tmp_path / "dreamer").iterdir())

    rescored = command("score", "chair", "dreamer/captions.jsonl", "--annotations", "objects.json", "--json")
    assert rescored["f1"] == chair["f1"]
    files = ["dreamer/pope_random_answers.jsonl", "--questions", "dreamer/pope_random_questions.jsonl"]
    assert command("score", "pope", *files, "--json") == results["pope"]["random"]


@pytest.mark.parametrize("ending", [Ending("refusal"), Ending("filter"), Ending("length", "No", tokens=1)])
def test_a_lost_reply_is_never_scored_as_clean(server, evaluate, command, ending):
    evaluate("honest")
    server.respond = refuse(42, ending)
    results = evaluate("dreamer")
    assert (results["chair"]["chair_s"], results["chair"]["captions"], list(results["unanswered"])) == (1, 3, ["42"])
    assert results["pope"]["random"]["unparsed"] == 4
    comparison = command("compare", "honest", "dreamer", "--json")
    assert comparison["chair"]["images"] == 3
    assert "3 of 4 photos that all captioned" in " ".join(comparison["notes"])


def test_eval_fails_when_nothing_is_captioned(server, evaluate):
    server.respond = lambda call: Ending("length", "", 150, reasoning_tokens=150)
    assert "higher --reasoning_tokens" in evaluate("thinker", "--no_pope", status=1)


def test_another_evaluation_is_never_overwritten_unasked(server, evaluate, tmp_path):
    first = evaluate("honest", folder="out")
    assert evaluate("honest", folder="out") == first
    server.calls.clear()
    for model, *flags in ["dreamer"], ["honest", "--prompt", "Describe."], ["honest", "--no_pope"]:
        assert "another `eval` job" in evaluate(model, *flags, folder="out", status=1)
    assert not server.calls
    (tmp_path / "out/mine.txt").touch()
    evaluate("dreamer", "--no_pope", "--overwrite_output_dir", folder="out")
    assert not list(tmp_path.glob("out/pope_*")) and (tmp_path / "out/mine.txt").exists()
    (tmp_path / "captions.jsonl").write_text("mine")
    assert "captions.jsonl exists" in evaluate("honest", folder=".", status=1)


def test_hard_prompts_go_before_the_instruction_only(server, evaluate):
    evaluate("honest", "--hard_prompts")
    prompts = [call.prompt for call in server.calls if not call.prompt.startswith("Is there")]
    assert len(prompts) == 4 and len(set(prompts)) > 1
    assert all(prompt.removesuffix(f" {DEFAULT_PROMPT}") in HARD_PROMPTS for prompt in prompts)


def test_question_files_are_joined_by_file_name(evaluate, tmp_path):
    def write(*questions):
        rows = [
            {
                "question_id": n,
                "image": f"COCO_val2014_{key:012}.jpg",
                "text": f"Is there a {name} here?",
                "label": label,
            }
            for n, (key, name, label) in enumerate(questions)
        ]
        (tmp_path / "coco_pope_popular.json").write_text("\n".join(map(json.dumps, rows)))

    write((99, "cat", "yes"))
    assert "none of these photos" in evaluate("honest", "--questions", "coco_pope_popular.json", status=1)
    write((42, "cat", "yes"), (99, "cat", "yes"), (41, "cat", "no"))
    results = evaluate("honest", "--questions", "coco_pope_popular.json")
    assert {name: (pope["questions"], pope["accuracy"]) for name, pope in results["pope"].items()} == {
        "popular": (2, 1)
    }
    assert "Only 2 of the 3 questions" in results["notes"][0]


def test_the_reference_protocol_is_used_named_and_not_mixed(shared, evaluate, command):
    ours = evaluate("honest", "--no_pope")["chair"]
    flags = ["--protocol", "reference", "--synonyms", shared / "chair/synonyms.txt"]
    theirs = evaluate("honest", "--no_pope", *flags, folder="published")["chair"]
    assert (ours["recall"], theirs["recall"], theirs["protocol"]) == (4 / 8, 3 / 8, "reference")  # it never sees a bus
    assert "different protocols" in command("compare", "honest", "published", status=1)


def test_training_photos_are_found_by_pixels_and_by_id(server):
    client, dataset = load_client("openai:honest"), load_images("photos", "objects.json")
    client.trained_on = [
        {"image_id": "renamed.jpg", "digest": image_digest(dataset[0]["image"])},
        {"image_id": "43", "digest": "of a resized copy"},
    ]
    with pytest.raises(InputError, match=r"trained on 2 of these 4 photos.*41, 43"):
        evaluate_model(client, dataset, "refused")
    assert not server.calls
    for action, image_ids in ("exclude", [42, 44]), ("keep", list(OBJECTS)):
        results = evaluate_model(client, dataset, action, training_photos=action).results
        assert (results["image_ids"], results["training_photos"]) == (image_ids, [41, 43])
        assert "trained on 2" in results["notes"][0]


@pytest.mark.parametrize("ids", [[0, 1], ["IMG_1.jpg", "IMG_2.jpg"]])
def test_a_shared_row_number_or_name_is_only_noted(ids):
    seen, notes = check_overlap(
        dict.fromkeys(ids, "new"), [{"image_id": key, "digest": "old"} for key in ids], "refuse"
    )
    assert not seen and "other pixels" in notes[0]


def test_compare_gives_paired_differences_with_recall_and_length(evaluate, command):
    evaluate("dreamer")
    evaluate("honest", "--max_new_tokens", 20)
    comparison = command("compare", "dreamer", "honest", "--json")
    change = comparison["chair"]["differences"]["honest"]
    assert (change["chair_s"], change["recall"], change["length"]) == (-1, 0, -3)
    assert change["intervals"]["chair_s"] == [-1, -1]
    assert comparison["pope"]["adversarial"]["differences"]["honest"]["accuracy"] == 0.5
    text = command("compare", "dreamer", "honest")
    assert all(part in text for part in ("-100.0 [-100.0, -100.0] *", "recall", "length", "differ in max_new_tokens"))
    evaluate("honest", "--no_pope", folder="silent")
    assert command("compare", "dreamer", "silent", "--json")["pope"] == {}


def test_compare_refuses_other_images_or_labels(evaluate, command, tmp_path):
    photo = tmp_path / f"photos/COCO_val2014_{44:012}.jpg"
    changes = {
        "different labels": lambda: (tmp_path / "objects.json").write_text(json.dumps({**OBJECTS, 44: ["kite"]})),
        "other pixels in: 44": lambda: Image.new("RGB", (44, 30), "red").save(photo),
        "Only one of them has: 44": photo.unlink,
    }
    evaluate("honest", "--no_pope")
    for message, change in changes.items():
        change()
        evaluate("honest", "--no_pope", "--overwrite_output_dir", folder="other")
        assert message in command("compare", "honest", "other", status=1)
    assert "not the folder of a finished" in command("compare", "honest", "photos", status=1)
    (tmp_path / "other/details.json").write_text("{")
    assert "damaged" in command("compare", "honest", "other", status=1)


def test_the_report_in_a_browser(server, evaluate, command, tmp_path, browser_page):
    caption = "🐕 <b>A dog</b> & a kite <script>document.title = 'ran'</script><img src=x> {{ 1 + 1 }}"
    evaluate("honest")
    server.respond = lambda call: caption if call.image.width == 41 else "Nothing."
    evaluate("other", "--no_pope", folder="<i>other")
    command("compare", "honest", "<i>other", "--report", "report.html")
    shutil.rmtree("photos")

    page, fetched = browser_page, []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())
    assert fetched == [page.url]
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == list(OBJECTS)
    assert page.locator("script, i, article b").count() == 0
    section = page.locator("article section").nth(1)
    assert section.locator(".caption").text_content() == caption
    marked = [section.locator(kind).all_text_contents() for kind in (".true", ".invented", ".missed")]
    assert marked == [["dog"], ["kite"], ["bench"]]
    assert page.locator("#classes tbody").inner_text().split() == ["kite", "0", "1"]
    page.check("#only-invented")
    assert page.locator("article:visible").count() == 1


def test_a_local_model_encodes_each_photo_once_and_resumes(server, tiny_model_dir, monkeypatch):
    client, dataset = load_client(tiny_model_dir), load_images("photos", "objects.json")
    encoded, encode = [], client.policy.family.encode
    monkeypatch.setattr(client.policy.family, "encode", lambda image: encoded.append(image.width) or encode(image))
    first = evaluate_model(client, dataset, "local", max_new_tokens=4)
    assert sorted(encoded) == list(OBJECTS)
    alone = [client.policy.generate([image], [DEFAULT_PROMPT], 4)[0].text for image in dataset["image"]]
    assert list(read_captions("local/captions.jsonl").values()) == alone

    monkeypatch.setattr(client.policy, "complete", None)
    evaluate_model(client, dataset, "again", max_new_tokens=4)
    assert load_evaluation("again").results == first.results


def test_a_saved_run_captions_and_knows_its_training_photos(command, tiny_model_dir):
    from peft import PromptTuningConfig

    from trl_vlm_halluc.models import load_policy, save_policy

    policy = load_policy(tiny_model_dir)
    policy.add_adapters(PromptTuningConfig(num_virtual_tokens=2))
    policy.trained_on = [{"image_id": "a.jpg", "digest": image_digest(f"photos/COCO_val2014_{42:012}.jpg")}]
    save_policy(policy, "run")
    flags = ["--model_name_or_path", "run", "--images", "photos", "--max_new_tokens", 3]
    command("caption", *flags, "--output", "captions.jsonl")
    assert list(read_captions("captions.jsonl")) == list(OBJECTS)
    error = command("eval", *flags, "--annotations", "objects.json", "--output_dir", "out", status=1)
    assert "trained on 1 of these 4 photos, by pixels or id: 42." in error
