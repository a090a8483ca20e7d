"""`check`, `caption --check` and the claims of `eval`, with verifiers that need no real model."""

import csv
import json
import os
import re
from pathlib import Path

import pytest
import tiny
import torch
from api_server import Ending, serve
from oracle import Stock
from pictures import PatchDetector, save
from PIL import Image
from word_verifier import WordVerifier

from trl_vlm_halluc import check_captions, load_policy
from trl_vlm_halluc.claims import ParserExtractor
from trl_vlm_halluc.cli.main import main
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.objects import load_vocabulary
from trl_vlm_halluc.verifiers.detector import DetectorVerifier
from trl_vlm_halluc.verifiers.local import OFFSET, SLOPE, LocalVerifier
from trl_vlm_halluc.verifiers.probe import question_states
from trl_vlm_halluc.verifiers.questions import question

ZEBRA = "A purple zebra grazes."
ROWS = [("zebra.jpg", ZEBRA), ("shop/7.png", "A dog and a kite."), ("zebra.jpg", "A zebra grazes.")]


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(Path("photos/zebra.jpg"), tiny.picture(0))
    save(Path("photos/shop/7.png"), tiny.picture(1))
    Path("photos/unrelated.jpg").write_bytes(b"damaged")
    with open("captions.csv", "w", newline="") as file:
        csv.writer(file).writerows([("file_name", "alt_text"), *ROWS])


@pytest.fixture
def server(monkeypatch):
    with serve(monkeypatch) as running:
        yield running


def check(*flags, output="checked.jsonl"):
    return main(["check", "captions.csv", "--images", "photos", "--output", output, *flags])


def read(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def verdicts(caption, **options):
    (checked,) = check_captions({"zebra.jpg": caption}, "photos", **options).captions
    return {own.claim.statement: own.verdict for own in checked.claims}


def test_each_row_comes_back_in_order_under_its_own_name(default_verifier, capsys):
    assert check("--json") == 0
    rows = read("checked.jsonl")
    assert [(row["image_id"], row["caption"]) for row in rows] == ROWS
    assert [row["fixed"] for row in rows] == ["A zebra grazes.", "A dog.", "A zebra grazes."]
    claim = {"start": 2, "end": 14, "kind": "colour", "statement": "The zebra is purple."}
    assert rows[0]["claims"][0] == claim | {"p_false": 0.9, "verdict": "false"}
    assert default_verifier.asked[0] == ["The zebra is purple.", "There is a zebra.", "The zebra grazes."]
    summary = json.loads(capsys.readouterr().out)
    assert (summary["captions"], summary["images"], summary["changed"]) == (3, 2, 2)
    assert (summary["false_colour"], summary["true_claims"]) == pytest.approx((1 / 3, 5 / 3))


def test_what_no_verifier_judged_is_unsure_and_counted_as_unchecked():
    result = check_captions([("zebra.jpg", "A dim zebra."), ("zebra.jpg", "I'm unable to view images.")], "photos")
    first, refusal = (caption.row() for caption in result.captions)
    assert [(claim["verdict"], claim.get("unchecked")) for claim in first["claims"]] == [
        ("unsure", True),
        ("true", None),
    ]
    assert (refusal["skipped"], refusal["claims"]) == ("refused", [])
    summary = result.summary()
    assert (summary["skipped"], summary["true_claims"], summary["unchecked_share"]) == ({"refused": 1}, 1, 5 / 6)


@pytest.mark.parametrize(
    ("strictness", "expected"),
    [(0, ["unsure", "true"]), (0.5, ["false", "true"]), (0.95, ["false", "false"])],
)
def test_strictness_moves_the_verdicts(strictness, expected):
    assert list(verdicts("A purple zebra.", strictness=strictness).values()) == expected


@pytest.mark.parametrize(
    ("caption", "fixed"),
    [("A\xa0purple\xa0zebra.", "A\xa0zebra."), ("\x1b[32mA dog and a kite.\x1b[0m\0", "\x1b[32mA dog.\x1b[0m\0")],
)
def test_odd_spaces_and_control_codes_hide_no_claim(caption, fixed):
    assert check_captions({"zebra.jpg": caption}, "photos").captions[0].fixed == fixed


def test_a_csv_keeps_text_as_text():
    check_captions([("zebra.jpg", '=HYPERLINK("x") A café, with\na purple zebra.')], "photos", "out.csv")
    assert Path("out.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with open("out.csv", encoding="utf-8-sig", newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["caption"], row["fixed"]) == tuple(
        f"""'=HYPERLINK("x") A café, with\na {zebra}.""" for zebra in ("purple zebra", "zebra")
    )
    assert row["false_statements"] == "The zebra is purple."


@pytest.mark.parametrize(
    ("captions", "message"),
    [
        ({"zebra.jpg": ZEBRA, "gone.jpg": ZEBRA}, "not in photos.*gone.jpg"),
        ({"zebra.jpg": ZEBRA, "unrelated.jpg": ZEBRA}, "(?s)cannot be used.*unrelated.jpg"),
        ({"zebra.jpg": "", "7.png": "Un perro grande duerme sobre la cama de la casa."}, "empty, not_english"),
        ({"zebra.jpg": None}, "not text"),
    ],
)
def test_bad_input_is_named_before_any_work(captions, message, default_verifier):
    with pytest.raises(InputError, match=message):
        check_captions(captions, "photos", "out.jsonl")
    assert not default_verifier.asked and not os.path.exists("out.jsonl")


def test_no_input_and_no_other_jobs_output_is_replaced():
    before = Path("captions.csv").read_bytes()
    assert check("--overwrite", output="captions.csv") == check("--report", "photos/zebra.jpg", "--overwrite") == 1
    assert check("--report", "checked.jsonl") == 1
    assert Path("captions.csv").read_bytes() == before
    assert [check(), check(), check("--strictness", "0.9"), check("--strictness", "0.9", "--overwrite")] == [0, 0, 1, 0]


def test_labels_settle_their_classes_and_leave_the_rest_to_the_verifier():
    images = [{"id": 7, "file_name": "zebra.jpg"}]  # and not shop/7.png
    boxes = [{"image_id": 7, "category_id": 1, "bbox": [0, 0, 9, 9]}]
    labels = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "kite"}]}
    Path("labels.json").write_text(json.dumps(labels))
    caption = "A kite, a dog and a purple gazebo."
    assert list(verdicts(caption, annotations="labels.json").values()) == ["true", "false", "false", "true"]
    (alone,) = check_captions({7: caption}, "photos", annotations="labels.json", verifier="labels").captions
    assert [claim.verdict for claim in alone.claims] == ["true", "false", "unsure", "unsure"]
    with pytest.raises(InputError, match="needs --annotations"):
        verdicts(caption, verifier="labels")


def test_a_closed_detector_judges_its_own_classes_alone():
    save(Path("photos/zebra.jpg"))
    found = verdicts("A puppy, a cat, a kite and a bus.", verifier=DetectorVerifier(PatchDetector(), load_vocabulary()))
    assert list(found.values()) == ["true", "unsure", "false", "unsure"]


def test_a_zero_shot_detector_looks_for_any_object():
    from skimage import data

    save(Path("photos/zebra.jpg"), Image.fromarray(data.astronaut()))
    found = verdicts("A flag and a gazebo.", verifier="google/owlvit-base-patch32")
    assert found["There is a flag."] != "false" == found["There is a gazebo."]


def test_verifiers_are_averaged_in_log_odds_and_ones_own_is_found_by_its_path():
    (checked,) = check_captions(
        {"zebra.jpg": "A kite."}, "photos", verifier=[WordVerifier(""), "word_verifier.WordVerifier"]
    ).captions
    odds = (0.9 / 0.1 * 0.05 / 0.95) ** 0.5
    assert checked.claims[0].p_false == pytest.approx(odds / (1 + odds), abs=1e-4)


def test_a_verifier_that_gives_no_probabilities_is_named():
    verifier = WordVerifier()
    verifier.verify = lambda photos: ([7] * len(photo.claims) for photo in photos)
    with pytest.raises(InputError, match="probability from 0 to 1"):
        verdicts(ZEBRA, verifier=verifier)


def test_a_local_model_gives_the_log_odds_of_one_stock_pass_a_claim(tiny_model_dir):
    (checked,) = check_captions({"shop/7.png": ZEBRA}, "photos", verifier=tiny_model_dir).captions
    stock = Stock(tiny_model_dir, do_image_splitting=False)
    yes, no = map(load_policy(tiny_model_dir).family.first_tokens, ("yes", "no"))
    assert "Yes" in stock.processor.decode(yes) and "No" in stock.processor.decode(no)
    for claim, p_false, _ in checked.claims:
        (logits,) = stock.logits(tiny.picture(1), question(claim.statement), [0]).detach()
        log_odds = logits[no].logsumexp(0) - logits[yes].logsumexp(0)
        assert p_false == pytest.approx(torch.sigmoid(SLOPE * log_odds + OFFSET).item(), abs=2e-4)


def test_the_default_verifier_tells_a_real_photo_from_an_invention():
    from skimage import data

    save(Path("photos/zebra.jpg"), Image.fromarray(data.astronaut()))
    verifier = LocalVerifier.in_fastest_precision("HuggingFaceTB/SmolVLM-500M-Instruct")
    caption = "A woman in an orange suit stands beside a flag. Three giraffes are eating from a tree."
    (checked,) = check_captions({"zebra.jpg": caption}, "photos", verifier=verifier).captions
    assert verifier.probe and checked.fixed == "A woman in an orange suit stands beside a flag."


def test_a_probe_reads_the_stock_state_at_the_end_of_the_question(tiny_model_dir):
    policy, questions = load_policy(tiny_model_dir), ["Is there a dog?", "Is there a red car on the left?"]
    photo, text_model = policy.encode(tiny.picture(1)), policy.family.text_model
    states = question_states(policy, photo, questions, blocks=1)
    for state, text in zip(states, questions, strict=True):
        prompt = policy.prompt(photo, text)
        end = next(n for n in range(len(prompt.ids)) if text in policy.text(prompt.ids[:n]))
        ids = torch.tensor([prompt.ids[:end]])
        is_image = ids == policy.family.image_token_id
        inputs = policy.family.with_images(text_model.embed_tokens(ids), is_image, prompt.image_embeds)
        hidden = text_model(**inputs, output_hidden_states=True).hidden_states
        assert len(hidden) > 2
        torch.testing.assert_close(state, text_model.norm(hidden[1])[0, -1], atol=1e-4, rtol=1e-4)


def test_a_kill_loses_no_finished_photo(tiny_model_dir, monkeypatch):
    judge, judged = LocalVerifier.judge, []

    def dying(self, image, claims):
        judged.append(image.name)
        if len(judged) == 2:
            raise KeyboardInterrupt
        return judge(self, image, claims)

    monkeypatch.setattr(LocalVerifier, "judge", dying)
    assert [check("--verifier", tiny_model_dir) for _ in range(2)] == [130, 0]
    assert judged == ["zebra.jpg", "7.png", "7.png"]


def judging(call):
    statements = re.findall(r'^(\d+)\. "(.*)"$', call.prompt, re.MULTILINE)
    return json.dumps({number: 1 if "purple" in text else None if "graz" in text else 0 for number, text in statements})


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_an_api_model_gets_one_call_a_photo_and_a_refusal_is_no_verdict(server, provider):
    server.respond = lambda call: Ending("refusal") if "kite" in call.prompt else judging(call)
    assert check("--verifier", f"{provider}:judge") == 0
    found = [[claim["verdict"] for claim in row["claims"]] for row in read("checked.jsonl")]
    assert found == [["false", "true", "unsure"], ["unsure", "unsure"], ["true", "unsure"]]
    assert len(server.calls) == 2
    server.respond = lambda call: "Who can say?"
    with pytest.raises(InputError, match="could judge none"):
        verdicts(ZEBRA, verifier=f"{provider}:judge")


def test_a_language_model_can_find_the_claims(server):
    listed = [
        {"quote": "purple zebra", "kind": "color", "statement": "The zebra is purple.", "subject": "zebra"},
        {"quote": "zebra", "kind": "object", "statement": "There is a zebra.", "subject": "zebra"},
        {"quote": "not in the caption", "kind": "object", "statement": "There is a kite."},
    ]
    server.respond = lambda call: json.dumps({"claims": listed})
    (checked,) = check_captions({"zebra.jpg": ZEBRA}, "photos", extractor="openai:reader").captions
    assert [claim for claim, _, _ in checked.claims] == [
        type(claim)(claim.start, claim.end, claim.kind, claim.statement, "zebra")
        for claim in next(ParserExtractor().extract([ZEBRA]))[:2]
    ]
    assert checked.fixed == "A zebra grazes."


def test_caption_writes_fixed_captions(server):
    os.remove("photos/unrelated.jpg")
    server.respond = lambda call: ZEBRA
    assert (
        main(["caption", "--model_name_or_path", "openai:m", "--images", "photos", "--output", "out.jsonl", "--check"])
        == 0
    )
    assert read("out.jsonl")[1] == {"image_id": "zebra.jpg", "caption": "A zebra grazes."}


def labelled_zebras():
    Path("labels.json").write_text(json.dumps({"zebra.jpg": ["zebra"], "shop/7.png": ["zebra"]}))
    return "labels.json"


def test_eval_and_compare_count_claims_and_chair_stays(server, capsys):
    os.remove("photos/unrelated.jpg")
    server.respond = lambda call: ZEBRA if call.body["model"] == "a" else "A zebra grazes."

    def run(*words):
        capsys.readouterr()
        assert main([*words, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    data = ["--images", "photos", "--annotations", labelled_zebras(), "--no_pope"]
    a, _, plain = (
        run("eval", "--model_name_or_path", f"openai:{model}", *data, "--output_dir", folder, *flags)
        for model, folder, *flags in ("aa", "bb", ("a", "plain", "--no_check"))
    )
    assert a["chair"] == plain["chair"] and "claims" not in plain
    assert (a["claims"]["verifier"], a["claims"]["false_colour"]) == ("words: purple kite", 1)
    difference = run("compare", "a", "b", "--report", "report.html")["claims"]["differences"]["b"]
    assert (difference["false_claims"], difference["intervals"]["false_claims"], difference["true_claims"]) == (
        -1,
        [-1, -1],
        0,
    )
    assert "judged by words: purple kite" in Path("report.html").read_text()
    mixed = run("compare", "a", "plain")
    assert mixed["claims"] is None and "Claims are left out" in mixed["notes"][0]


def test_the_report_in_a_browser(browser_page, tmp_path):
    hostile = "<b>A purple zebra</b> </script><script>document.title = 'ran'</script><img src=x> {{ 1 + 1 }}"
    rows = [("zebra.jpg", "A zebra.")] * 4998 + [("zebra.jpg", hostile), ("shop/7.png", "A purple dog and a kite.")]
    check_captions(rows, "photos", report="report.html")
    page, fetched = browser_page, []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())

    assert [url for url in fetched if not url.startswith("data:")] == [page.url] and page.title() != "ran"
    assert page.locator("#place").inner_text() == "1 to 50 of 5000, worst first"
    worst, second = page.locator("article").nth(0), page.locator("article").nth(1)
    assert "".join(worst.locator("mark.false").all_text_contents()) == "purple dogkite"
    assert (worst.locator(".fixed").inner_text(), worst.locator("figcaption").inner_text()) == ("A dog.", "shop/7.png")
    assert worst.locator("img").evaluate("image => image.naturalWidth") == tiny.picture(1).width
    assert second.locator(".caption").first.text_content() == hostile and not page.locator("article b").count()
    page.click("#next")
    assert page.locator("#place").inner_text().startswith("51 to 100")
    page.select_option("#kind", "object")
    assert page.locator("article").count() == 1
    page.fill("#search", "zebra")
    assert page.locator("#place").inner_text() == "No caption fits"
