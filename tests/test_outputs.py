"""No command destroys a file, and no served model's reply outlives its output."""

import json
import os
import shutil
from pathlib import Path

import pictures
import pytest
from api_model import plausible_reply
from api_server import Ending, Failure, serve

from trl_vlm_halluc.cli.main import main
from trl_vlm_halluc.data import label_images, read_captions
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.ppo import run_folder
from trl_vlm_halluc.storage import Output

CAPTION = "caption --model_name_or_path openai:m --images photos --concurrency 1 --max_retries 0"
EVAL = "eval --model_name_or_path openai:m --images photos --annotations labels.json --no_pope"
WRITERS = [
    CAPTION,
    "score chair given.jsonl --annotations labels.json",
    "score cceval given.jsonl --annotations labels.json --model_name_or_path openai:m",
    "score judge given.jsonl --images photos --model_name_or_path openai:m",
]


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    names = ["1.png", "2.png", "3.png"]
    for shade, name in enumerate(names):
        pictures.save(Path("photos", name), pictures.scene(40 * shade))
    Path("labels.json").write_text(json.dumps({name: ["cat"] for name in names}))
    Path("given.jsonl").write_text("\n".join(json.dumps({"image_id": name, "caption": "A cat."}) for name in names))
    with serve(monkeypatch) as running:
        running.respond = plausible_reply
        yield running


@pytest.fixture
def refused(capsys, server):
    """The message of a command that must fail, ask nothing and change no file."""

    def run(line):
        def files():
            return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

        before, calls = files(), len(server.calls)
        capsys.readouterr()
        assert main(line.split()) == 1
        assert (files(), len(server.calls)) == (before, calls)
        return capsys.readouterr().err

    return run


def run(line, status=0):
    assert main(line.split()) == status


@pytest.mark.parametrize("line", WRITERS)
def test_a_file_is_replaced_only_by_its_own_job_or_on_request(line, refused):
    Path("out").write_text("mine")
    assert "no record" in refused(f"{line} --output out")
    run(f"{line} --output out --overwrite")
    run(f"{line} --output ./out")
    Path("out").write_text(Path("out").read_text() + "\n")
    assert "was changed" in refused(f"{line} --output out")
    assert sorted(os.listdir()) == ["given.jsonl", "labels.json", "out", "photos"]


@pytest.mark.parametrize("link", [None, os.link, os.symlink])
@pytest.mark.parametrize(
    ("line", "source"),
    [
        (CAPTION, "photos/1.png"),
        ("label --images photos", "photos/2.png"),
        (WRITERS[1], "labels.json"),
        (WRITERS[2], "given.jsonl"),
        (WRITERS[3], "photos/3.png"),
    ],
)
def test_an_input_is_never_written_to(line, source, link, refused):
    if link:
        link(source, source := "link")
    assert "would overwrite the input" in refused(f"{line} --output {source} --overwrite")


@pytest.mark.parametrize("change", ["--model_name_or_path openai:other", "--prompt Describe.", "--images copies"])
def test_other_captions_are_another_job(change, refused):
    shutil.copytree("photos", "copies")
    pictures.save(Path("copies/1.png"), pictures.scene(200))
    run(f"{CAPTION} --output photos/captions.jsonl")
    assert "another `caption` job" in refused(f"{CAPTION} --output photos/captions.jsonl {change}")
    run(f"{CAPTION} --output photos/captions.jsonl {change} --overwrite")


def test_an_evaluation_is_safe_from_compare_and_from_eval(refused):
    run(f"{EVAL} --output_dir a")
    run(f"{EVAL} --output_dir b")
    assert "the input" in refused("compare a b --report a/results.json --overwrite")
    assert "the input" in refused(f"{EVAL} --output_dir a --overwrite --annotations a/captions.jsonl")
    assert "no record" in refused("compare a b --report labels.json")
    run("compare a b --report a/both.html")
    run("compare a b --report a/both.html")
    Path("a/captions.jsonl").write_text("corrected")
    assert "was changed" in refused(f"{EVAL} --output_dir a")


def test_a_second_label_keeps_corrections():
    for _ in range(2):
        document = label_images("photos", "found.json", pictures.PatchDetector())
    Path("found.json").write_text(corrected := json.dumps(document | {"annotations": []} | {"checked": True}))
    with pytest.raises(InputError, match="was changed"):
        label_images("photos", "found.json", pictures.PatchDetector())
    assert Path("found.json").read_text() == corrected


def test_a_file_that_appears_during_the_work_is_kept():
    output = Output("out", "test")
    Path("out").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        output.write("theirs")
    assert Path("out").read_text() == "mine"


def test_a_killed_save_can_be_repeated(monkeypatch):
    Output("out", "test").write("first")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        replace = Path.replace
        patch.setattr(Path, "replace", lambda path, to: 1 / 0 if to.name == "out" else replace(path, to))
        Output("out", "test").write("second")
    Output("out", "test").write("third")
    assert Path("out").read_text() == "third"


@pytest.mark.parametrize(("path", "message"), [("photos", "is a folder"), ("labels.json/out", "is not a folder")])
def test_an_impossible_place_is_refused_before_the_work(path, message, refused):
    assert message in refused(f"{CAPTION} --output {path}")


def test_a_new_run_keeps_a_readme_and_the_run_that_it_starts_from():
    Path("README.md").write_text("mine")
    with pytest.raises(InputError, match=r"already has README\.md"):
        run_folder.check_free(".")
    Path("run/checkpoint-2").mkdir(parents=True)
    Path("run/checkpoint-2/policy.safetensors").write_text("weights")
    run_folder.protect_inputs("run", ["photos", "some/hub-id"])
    with pytest.raises(InputError, match="the input"):
        run_folder.protect_inputs("run", ["run/checkpoint-2"])


@pytest.mark.parametrize("output", ["first.jsonl", "second.jsonl"])
def test_new_weights_under_the_same_name_are_asked_again(server, output):
    run(f"{CAPTION} --output first.jsonl")
    server.respond = lambda call: "A bus."
    run(f"{CAPTION} --output {output}")
    assert set(read_captions(output).values()) == {"A bus."}


def test_eval_keeps_its_replies_until_it_has_written_them(server):
    def appear(call):
        Path("results.json").write_text("mine")
        return "A cat."

    server.respond = appear
    run(f"{EVAL} --output_dir .", status=1)
    server.respond = lambda call: "A bus."
    for caption in ("A cat.", "A bus."):
        run(f"{EVAL} --output_dir . --overwrite_output_dir")
        assert set(read_captions("captions.jsonl").values()) == {caption}


def test_replies_finish_the_same_output_and_no_other(server, caplog):
    server.respond = lambda call: "Old." if len(server.calls) < 3 else Failure(500)
    run(f"{CAPTION} --output first.jsonl", status=1)
    server.respond = lambda call: "New."
    run(f"{CAPTION} --output second.jsonl")
    assert list(read_captions("second.jsonl").values()) == ["New."] * 3 and "Reused" not in caplog.text
    run(f"{CAPTION} --output first.jsonl")
    assert list(read_captions("first.jsonl").values()) == ["Old.", "Old.", "New."] and "Reused 2 " in caplog.text


@pytest.mark.parametrize(("flag", "first"), [("", "Old."), ("--overwrite", "New.")])
def test_an_output_with_gaps_is_filled_in_unless_it_is_overwritten(server, flag, first):
    server.respond = lambda call: "Old." if len(server.calls) < 3 else Ending("refusal")
    run(f"{CAPTION} --output out.jsonl", status=1)
    server.respond = lambda call: "New."
    run(f"{CAPTION} --output out.jsonl {flag}")
    assert list(read_captions("out.jsonl").values()) == [first, first, "New."]
