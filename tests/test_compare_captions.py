"""`compare` and `score chair` on caption files."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest
from pictures import PatchDetector, save
from PIL import Image

from trl_vlm_halluc.cli.main import main
from trl_vlm_halluc.data import load_annotations, load_images, read_captions, write_jsonl
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.evaluation import compare_captions, score_chair_file
from trl_vlm_halluc.evaluation.equal_recall import Curve, _sentence_ends
from trl_vlm_halluc.metrics import score_chair

LABELS = ["--annotations", "objects.json"]
BOTH = ["compare", "long.jsonl", "short.jsonl", *LABELS]


def captions(name, *texts):
    write_jsonl(name, [{"image_id": f"{index % 2}.jpg", "caption": text} for index, text in enumerate(texts)])
    return name


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("objects.json").write_text(json.dumps({"0.jpg": ["dog", "bench"], "1.jpg": ["bus", "car"]}))
    captions("long.jsonl", "A dog. A bench and a cat. A kite.", "A bus. A car and a boat. A kite")
    captions("short.jsonl", "A dog on a bench.", "A bus.")


@pytest.fixture
def run(capsys):
    def run(*argv, status=0):
        assert main(argv) == status
        out, err = capsys.readouterr()
        return err if status else json.loads(out) if "--json" in argv else out

    return run


def test_files_are_compared_whole_and_at_equal_recall(run):
    result = run(*BOTH, "--json")
    assert result["chair"]["differences"]["short.jsonl"]["chair_s"] == -1
    curve = [(point["recall"], point["chair_i"]) for point in result["curves"]["long.jsonl"]]
    assert curve == [(1 / 2, 0), (1, 2 / 6), (1, 4 / 8)]
    long, short = result["equal_recall"]["scores"].values()
    assert (long["recall"], long["chair_s"], long["chair_i"], long["length"]) == (3 / 4, 1 / 2, 1 / 4, 4.5)
    assert (short["recall"], short["length"]) == (3 / 4, 3.5)


def test_captions_that_have_the_recall_are_left_whole():
    captions("same.jsonl", "A dog and a bench. A cat.", "A bus and a car.")
    comparison = compare_captions(["long.jsonl", "same.jsonl"], "objects.json")
    assert comparison.equal_recall.scores["long.jsonl"]["chair_i"] == comparison.chair.scores["long.jsonl"]["chair_i"]


def test_a_recall_that_no_cut_reaches_is_noted():
    captions("terse.jsonl", "A dog.", "Fog.")
    comparison = compare_captions(["long.jsonl", "terse.jsonl", "short.jsonl"], "objects.json")
    assert list(comparison.equal_recall.scores) == ["long.jsonl", "short.jsonl"]
    assert "terse.jsonl" in comparison.notes[0]
    assert compare_captions(["long.jsonl", "terse.jsonl"], "objects.json").equal_recall is None
    (note,) = compare_captions(["terse.jsonl", "long.jsonl", "short.jsonl"], "objects.json").notes
    assert note.endswith("differences are from long.jsonl.")


def test_three_files_have_their_differences_under_their_scores(run):
    lines = run(*BOTH[:3], captions("cat.jsonl", "A cat.", "A bus."), *LABELS).splitlines()
    assert lines[1].split() == ["long.jsonl", "short.jsonl", "cat.jsonl"]
    assert lines[3].split()[:2] == ["difference", "-100.0"]
    assert lines[3].index("-50.0") == lines[2].index(" 50.0") == lines[1].index("cat.jsonl")


def test_sentence_ends():
    parts = ['Dr. Who says "hi."', " It is 3.5 m tall!", "\n- a dog", "\n- a cat that"]
    assert _sentence_ends("".join(parts)) == [len("".join(parts[:count])) for count in (1, 2, 3, 4)]


def test_the_curve_is_what_scoring_the_cut_captions_gives(shared):
    known = load_annotations(shared / "chair/objects.json")
    texts = read_captions(shared / "chair/captions/opera_llava-1.5_greedy.jsonl")
    objects = [known.objects(key) for key in known.match(texts)]
    points = Curve.of(score_chair(list(texts.values()), objects).per_caption()).points
    for point in points[0], points[2], points[-1]:
        kept = point.pop("sentences")
        scores = score_chair([text[: _sentence_ends(text)[:kept][-1]] for text in texts.values()], objects).scores
        assert point == pytest.approx({name: scores[name] for name in point}, abs=0.002)


def test_several_captions_of_a_photo_are_resampled_together(run):
    once = run("score", "chair", "short.jsonl", *LABELS, "--json")
    thrice = run("score", "chair", captions("thrice.jsonl", *["A dog on a bench.", "A bus."] * 3), *LABELS, "--json")
    assert (thrice["captions"], thrice["images"], thrice["intervals"]) == (6, 2, once["intervals"])
    captions("sampled.jsonl", "A dog.", "A bus.", "A cat.", "")
    result = run("compare", "short.jsonl", "sampled.jsonl", *LABELS, "--json")
    assert (result["chair"]["scores"]["sampled.jsonl"]["chair_s"], result["chair"]["images"]) == (1 / 3, 2)
    assert result["notes"][0] == "sampled.jsonl: 1 of 4 captions are non-answers, and are left out."
    assert "All 3 are scored" in result["notes"][1]


def test_a_photos_samples_may_stand_in_a_list(run):
    Path("lists.json").write_text(json.dumps({"0.jpg": ["A dog.", "A cat.", None], "1.jpg": ["A bus."]}))
    result = run("score", "chair", "lists.json", *LABELS, "--json")
    assert (result["captions"], result["images"], result["chair_s"]) == (3, 2, 1 / 3)
    assert "not a text" in run("score", "chair", captions("tokens.jsonl", ["a", "dog"]), *LABELS, status=1)


def test_tables_escape_their_text(run):
    name = captions("=a_b & [50%]|$x.jsonl", "A dog.", "A bus.")
    for table in "t.tex", "t.md", "t.CSV":
        run("compare", "long.jsonl", name, *LABELS, "--table", table)
    latex = Path("t.tex").read_text()
    assert r"=a\_b \& {[}50\%]\textbar{}\$x.jsonl & $0.0_{0.0}^{0.0}$ &" in latex
    assert r"difference & $\mathbf{-100.0}_{-100.0}^{-100.0}$" in latex and "%" not in latex.replace(r"\%", "")
    assert r"| =a\_b \& \[50%\]\|\$x.jsonl | 0.0 [0.0, 0.0] |" in Path("t.md").read_text()
    rows = list(csv.DictReader(Path("t.CSV").read_text("utf-8-sig").splitlines()))
    assert [rows[2][key] for key in ("system", "row", "CHAIRs (%)")] == [f"'{name}", "difference", "-100.0"]


def test_what_is_refused(run):
    Path("mine.md").write_text("mine")
    Path("folder").mkdir()
    Path("rival.csv").write_text("image,caption\n0.jpg,A dog.\n1.jpg,A bus.\n")
    for argv, message in [
        ([*BOTH, "--table", "t.txt"], ".tex, .md, .csv"),
        ([*BOTH, "--table", "mine.md"], "--overwrite"),
        ([*BOTH, "--table", "t.md", "--report", "t.md"], "the same file"),
        ([*BOTH, "--report", "objects.json", "--overwrite"], "overwrite the input"),
        (["compare", "long.jsonl", "rival.csv", *LABELS, "--table", "rival.csv", "--overwrite"], "overwrite the input"),
        ([*BOTH, "--threshold", "0.5"], "--threshold would do nothing"),
        (BOTH[:3], "Give --annotations"),
        (["compare", "long.jsonl", "folder", *LABELS], "not both"),
        (["compare", "folder", "folder", "--protocol", "reference"], "--protocol would do nothing"),
        (["compare", "long.jsonl", captions("one.jsonl", "A dog."), *LABELS], "Only one of them has: 1.jpg"),
    ]:
        assert message in run(*argv, status=1)


def test_the_report_in_a_browser(run, browser_page):
    captions("<i>sampled.jsonl", "A dog.", "A bus.", "A cat on a bench.")
    Path("photos").mkdir()
    for number in 0, 1:
        Image.new("RGB", (40 + number, 30)).save(f"photos/{number}.jpg")
    for flags, widths in ([], []), (["--images", "photos"], [40, 41]):
        run("compare", "long.jsonl", "<i>sampled.jsonl", *LABELS, "--report", "report.html", *flags)
        browser_page.goto(Path("report.html").absolute().as_uri())
        assert browser_page.evaluate("[...document.images].map(image => image.naturalWidth)") == widths
    assert browser_page.locator("article").first.locator(".caption").count() == 3
    assert browser_page.locator("i").count() == 0
    first, second, whole = (dot.bounding_box() for dot in browser_page.locator("svg .system-0 circle").all()[3:])
    assert first["x"] < second["x"] and first["y"] > second["y"] > whole["y"]


def test_comparing_imports_nothing_heavy():
    script = (
        f"import sys; from trl_vlm_halluc.cli.main import main; assert not main({[*BOTH, '--report', 'r.html']!r});"
        "assert not {'torch', 'transformers', 'datasets'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_the_reference_protocol_needs_no_scipy_and_leaves_it_importable(shared):
    argv = [*BOTH, "--protocol", "reference", "--synonyms", f"{shared}/chair/synonyms.txt"]
    script = (
        f"import sys; from trl_vlm_halluc.cli.main import main; assert not main({argv!r});"
        "assert 'nltk' in sys.modules and not {'scipy', 'sklearn'} & set(sys.modules); import scipy"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_a_detector_labels_the_captioned_photos_only(run, monkeypatch):
    detector = PatchDetector()
    monkeypatch.setattr("trl_vlm_halluc.vision.load_detector", lambda *_: detector)
    Path("photos").mkdir()
    save(Path("photos/0.jpg"))
    objects = load_images("photos", detector=detector)[0]["objects"]
    Path("photos/damaged.jpg").write_text("not named by a caption")
    one = captions("one.jsonl", f"A {objects[0]} and a bus.")
    result = run("score", "chair", one, "--images", "photos", "--json")
    assert (result["per_class"][objects[0]]["true"], result["unsure_mentions"]) == (1, 1)  # it knows no bus
    with pytest.raises(InputError, match=r"1 of 2 photos are not in photos.*1\.jpg"):
        score_chair_file("long.jsonl", images="photos", detector=detector)
