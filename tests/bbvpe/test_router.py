import dataclasses
import json
import logging
from pathlib import Path

import datasets
import pictures
import planted
import pytest
import torch
from api_model import plausible_reply
from api_server import Ending, Failure, serve
from hub_server import TOKEN, serve_hub
from PIL import Image

from trl_vlm_halluc import bbvpe, load_images
from trl_vlm_halluc.bbvpe import Localiser, RoutedClient, Router, RouterConfig
from trl_vlm_halluc.bbvpe.costs import measure
from trl_vlm_halluc.bbvpe.encoder import Encoder
from trl_vlm_halluc.bbvpe.fitting import fit, validated_gain
from trl_vlm_halluc.bbvpe.questions import presence_questions
from trl_vlm_halluc.cli.main import main
from trl_vlm_halluc.clients import Request, load_client
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.kernels import frozen
from trl_vlm_halluc.metrics import asked_object

ROOT = Path(__file__).parents[2]
TRAIN, TEST = planted.pictures(150), planted.pictures(90, first=1000)
GIVEN = {"localiser": "boxes"}


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return RouterConfig(planted.save_encoder(tmp_path_factory.mktemp("encoder")), learning_rate=3e-3)


@pytest.fixture(scope="module")
def model():
    return planted.SimulatedModel(TRAIN, TEST)


@pytest.fixture(scope="module")
def scores(model):
    return bbvpe.collect_scores(model, TRAIN, **GIVEN)


@pytest.fixture(scope="module")
def router_dir(scores, config, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRL_VLM_HALLUC_CACHE", str(tmp_path_factory.mktemp("cache")))
        bbvpe.train_router(scores, folder := tmp_path_factory.mktemp("router"), config)
    return folder


def evaluate(model, router, dataset=TEST, **options):
    return bbvpe.evaluate_router(model, router, dataset, **{"draw_from_labels": True, "cost_images": 0, **options})


def gains(table, name):
    return {row: changes[name] for row, changes in table.differences.items()}


def test_planted_router_recovers_most_of_the_oracles_gain(model, router_dir):
    report = evaluate(model, router_dir)
    assert list(report.pope) == ["random", "popular", "adversarial"]
    for table in report.pope.values():
        gain = gains(table, "accuracy")
        assert gain["router"].low > 0 and gain["router"].value > 0.75 * gain["oracle"].value
        assert gain["router"].value > gain["best fixed"].value > gain["random"].value
        assert gain["oracle"].value > gain["held-out oracle"].value > 0
    chair = gains(report.chair, "chair_s")
    assert chair["router"].value < 0.7 * chair["oracle"].value < 0
    assert report.choices == dict.fromkeys(planted.KINDS, 30)
    assert any("flatters" in note for note in report.notes) and report.settings["draws_from_labels"]


def test_planted_router_claims_nothing_where_the_signal_is_shuffled(config, caplog):
    model = planted.SimulatedModel(TRAIN, TEST, shuffled=True)
    router = bbvpe.train_router(bbvpe.collect_scores(model, TRAIN, **GIVEN), config=config)
    assert not router.draws and "It draws nothing" in caplog.text
    report = evaluate(model, router)
    assert report.choices == {"none": len(TEST)}
    gain = gains(report.pope["random"], "accuracy")
    assert gain["router"] == (0, 0, 0) and gain["router, made to draw"].low < 0 < gain["oracle"].low


@pytest.mark.parametrize(("score", "objective"), [("questions", "best_prompt"), ("caption_f1", "all_scores")])
def test_planted_router_is_found_by_the_papers_objective_and_by_captions(model, config, score, objective):
    scores = bbvpe.collect_scores(model, TRAIN, score=score, **GIVEN)
    router = bbvpe.train_router(scores, config=dataclasses.replace(config, objective=objective))
    assert sum(router.choose(row["image"]) == row["kind"] for row in TEST) >= 0.9 * len(TEST)


def test_only_the_plain_oracle_gains_from_noise(router_dir):
    model = planted.SimulatedModel(TEST)
    model.known = {digest: (objects, 0.6) for digest, (objects, _) in model.known.items()}
    gain = gains(evaluate(model, router_dir, chair_images=0).pope["random"], "accuracy")
    assert gain["oracle"].low > 0.15 and not gain["held-out oracle"].excludes_zero


def test_copies_of_a_picture_cannot_vouch_for_each_other():
    torch.manual_seed(0)
    features, scores = torch.randn(30, 32).repeat(6, 1), torch.rand(30, 7).repeat(6, 1)
    config = RouterConfig(learning_rate=1e-2, num_train_epochs=8)
    assert validated_gain(features, scores, [str(n) for n in range(180)], config).low > 0
    assert validated_gain(features, scores, [str(n % 30) for n in range(180)], config).low < 0
    with pytest.raises(InputError, match="at least 10 different"):
        validated_gain(features, scores, ["one"] * 180, config)
    with pytest.raises(InputError, match="one best prompt"):
        fit(features, 0 * scores, RouterConfig(objective="best_prompt"))


def test_each_picture_gets_three_true_and_three_false_questions():
    objects = [["dog"], ["cat", "car"], ["dog", "cat", "bus", "kite"], [], ["pizza", "apple"]]
    columns = {"image_id": list(range(5)), "objects": objects, "uncertain_objects": [["cat"], [], [], [], []]}
    asked = presence_questions(datasets.Dataset.from_dict(columns), seed=0)
    assert [sorted(own.values()) for own in asked] == [["no"] * 3 + ["yes"] * 3 if own else [] for own in objects]
    for own, names in zip(asked, objects, strict=True):
        assert all((asked_object(text) in names) == (label == "yes") for text, label in own.items())
    assert not any(" cat " in text for text in asked[0])


def test_collect_counts_paid_calls_first_resumes_and_protects_its_folder(model, tmp_path, monkeypatch, caplog):
    photos, folder = TRAIN.take(4), tmp_path / "scores"
    with serve(monkeypatch) as server:
        client = load_client("openai:some", concurrency=1, max_retries=0)
        assert bbvpe.collect_scores(client, photos, folder, dry_run=True, **GIVEN) is None
        assert "168 calls" in caplog.text and not server.calls

        server.respond = lambda call: "Yes." if len(server.calls) <= 100 else Failure(500)
        with pytest.raises(InputError, match="run the same command"):
            bbvpe.collect_scores(client, photos, folder, **GIVEN)
        server.calls.clear()
        server.respond = lambda call: Ending("refusal") if len(server.calls) == 68 else "Yes."
        bbvpe.collect_scores(client, photos, folder, **GIVEN)
        assert "68 calls" in caplog.text and len(server.calls) == 68 and "1 refused" in caplog.text

    saved = datasets.load_from_disk(folder)
    assert saved[0]["scores"] == dict.fromkeys(bbvpe.VISUAL_PROMPTS, 0.5) and saved[0]["image"].size == (64, 48)
    assert saved[3]["replies"]["crop"][-1]["status"] == "refused"
    with pytest.raises(InputError, match="differs in model"):
        bbvpe.collect_scores(model, photos, folder, **GIVEN)


def test_eval_refuses_its_own_labels_and_training_pictures(model, router_dir, monkeypatch):
    with pytest.raises(InputError, match="--draw_from_labels"):
        evaluate(model, router_dir, draw_from_labels=False)
    monkeypatch.setattr(Localiser, "detector", pictures.PatchDetector())
    detected = TEST.add_column("uncertain_objects", [["toaster"]] * len(TEST))
    with pytest.raises(InputError, match="A detector gives both"):
        evaluate(model, router_dir, detected, localiser="patches", draw_from_labels=False)
    with pytest.raises(InputError, match="trained on 6 of these 6"):
        evaluate(model, router_dir, TRAIN.take(6))


def test_eval_takes_a_question_file_and_a_judge(model, router_dir, tmp_path, monkeypatch):
    photos, path = TEST.take(4), tmp_path / "gqa.jsonl"
    rows = [{"image": key, "text": "Is there a toaster in the image?", "label": "no"} for key in photos["image_id"]]
    path.write_text("".join(json.dumps({"question_id": n, **row}) + "\n" for n, row in enumerate(rows)))
    with serve(monkeypatch) as server:
        server.respond = plausible_reply
        report = evaluate(model, router_dir, photos, output_dir=tmp_path, pope=path, judge="openai:j", cost_images=1)
    results = json.loads((tmp_path / "results.json").read_text())
    assert list(results["pope"]) == ["gqa"] and len(server.calls) == 4
    assert list(results["judge"]["scores"]) == list(results["chair"]["scores"])
    assert results["costs"]["router"]["added_tflops"] > 0 == results["costs"]["baseline"]["added_tflops"]
    assert results["costs"]["router"]["seconds"] is None and "held-out oracle" in str(report)


def test_a_doubted_object_and_a_non_answer_count_neither_way(router_dir, monkeypatch):
    photos = TEST.take(2).add_column("uncertain_objects", [["toaster"]] * 2)
    names = " and a ".join(photos[0]["objects"])
    with serve(monkeypatch) as server:
        server.respond = lambda call: f"A {names} by a toaster."
        scores = bbvpe.collect_scores("openai:m", photos.take(1), score="caption_f1", **GIVEN)
        assert set(scores[0]["scores"].values()) == {1}
        report = evaluate("openai:m", router_dir, photos.take(1), pope=False)
        assert report.chair.scores["baseline"]["chair_s"].value == 0
        server.respond = lambda call: "Un gato duerme en la cama de una habitación."
        report = evaluate("openai:m", router_dir, photos, pope=False)
        assert report.chair is None and any("leaves out 2 photos" in note for note in report.notes)


def test_flops_count_the_cpus_own_kernels():
    layer, x = frozen(torch.nn.Linear(16, 32)), torch.ones(1, 2, 8, 16)
    attend = torch.nn.functional.scaled_dot_product_attention
    assert measure(lambda _: layer(x), [None]).tflops * 1e12 == pytest.approx(2 * 16 * 16 * 32)
    assert measure(lambda _: attend(x, x, x), [None]).tflops * 1e12 == pytest.approx(4 * 2 * 8 * 8 * 16)


def test_the_wrapper_shows_the_marked_picture_and_skips_the_localiser_for_none(model, router_dir):
    photos, localised = TEST.take(6), []

    class Counting(Localiser):
        def __call__(self, image):
            localised.append(image)
            return super().__call__(image)

    client = RoutedClient(model, router_dir, Counting("boxes", photos))
    shown = [client.shown(row["image"]) for row in photos]
    assert all(model.known[planted.image_digest(image)][1] > 0.9 for image in shown) and len(localised) == 4
    replies = client.ask([Request(row["image"], ["Describe."]) for row in photos], 9)
    assert [reply.text for (reply,) in replies] == [model.reply(image, "Describe.") for image in shown]
    assert client.fingerprint != model.fingerprint and len(client.trained_on) == len(TRAIN)


def test_a_router_saves_loads_and_pushes_with_no_local_path(scores, config, router_dir, monkeypatch, tmp_path):
    router = Router.from_pretrained(router_dir)
    assert router.description["model"] == "simulated" and router.localiser.localiser == "boxes"
    with pytest.raises(InputError, match="--overwrite"):
        bbvpe.train_router(scores, router_dir, dataclasses.replace(config, seed=1))
    with serve_hub(monkeypatch, tmp_path) as hub:
        router.push_to_hub("team/adapter", token=TOKEN)
        pulled = Router.from_pretrained("team/adapter")
    assert not any(str(tmp_path.parent).encode() in data or b'"p1"' in data for data in hub.files.values())
    pulled.encoder = router.encoder
    assert [pulled.choose(row["image"]) for row in TEST.take(6)] == TEST[:6]["kind"]


def test_pushed_scores_are_private_and_name_no_local_path(scores, monkeypatch):
    settings = json.loads(scores[0]["settings"]) | {"model": "/home/me/run"}
    pushed = []
    monkeypatch.setattr(datasets.Dataset, "push_to_hub", lambda data, repo, **options: pushed.extend([data, options]))
    bbvpe.push_scores(scores.map(lambda _: {"settings": json.dumps(settings)}), "team/scores")
    assert json.loads(pushed[0][0]["settings"])["model"] == "run" and pushed[1]["private"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("router_config.json", b'{"format_version": 9}', "format version 9"),
        ("router_config.json", b'{"format_version": 1}', "damaged"),
        ("router_config.json", b"{", "damaged"),
        ("router.safetensors", b"\0", "damaged"),
    ],
)
def test_a_damaged_router_is_named(router_dir, tmp_path, name, content, message):
    Router.from_pretrained(router_dir).save_pretrained(tmp_path)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        Router.from_pretrained(tmp_path)


def test_loading_a_router_imports_nothing_that_it_names(router_dir, tmp_path):
    router = Router.from_pretrained(router_dir)
    router.description["visual_prompts"][1] = "invert"
    router.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="not built in: invert"):
        bbvpe.apply_router(tmp_path, TEST.take(1), tmp_path / "out")
    assert "invert" in Router.from_pretrained(tmp_path, ["PIL.ImageOps.invert"]).pool


def test_clip_serves_as_the_encoder_and_features_are_cached(tmp_path, tiny_model_dir):
    encoder, image = Encoder(planted.save_encoder(tmp_path, "CLIP")), TEST[0]["image"]
    features = encoder(image)
    encoder.model = None
    assert features.shape == (32,) and torch.equal(encoder(image), features)
    with pytest.raises(InputError, match="encoder"):
        Encoder(tiny_model_dir)


def test_apply_keeps_names_apart_and_never_overwrites_photos(tmp_path, capsys):
    for shade, name in enumerate(["a.jpg", "a.png", "A.webp", "sub é/a.png"]):
        pictures.save(tmp_path / "in" / name, pictures.scene(shade * 9))
    photos = load_images(tmp_path / "in", detector=None)
    for _ in range(2):
        rows = bbvpe.apply_router(None, photos, tmp_path / "out", visual_prompt="none")
    written = [Image.open(tmp_path / "out" / row["file_name"]).tobytes() for row in rows]
    assert written == [row["image"].tobytes() for row in photos]
    with pytest.raises(InputError, match="would overwrite"):
        bbvpe.apply_router(None, photos, tmp_path / "in", visual_prompt="none")
    assert main(f"router apply --images {tmp_path} --output_dir {tmp_path}/x --visual_prompt none".split()) == 1
    assert "inside --images" in capsys.readouterr().err

    hostile = photos.take(1).remove_columns("image_id").add_column("image_id", ["/../../up.jpg"])
    assert bbvpe.apply_router(None, hostile, tmp_path / "other", visual_prompt="none")[0]["file_name"] == "up.png"


def test_the_commands_from_a_recipe_to_captions(tiny_model_dir, config, tmp_path, monkeypatch, capsys, caplog):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Localiser, "detector", pictures.PatchDetector())
    labels = {}
    for part, photos in (("train", TRAIN.take(10)), ("test", TEST.take(3))):
        for row in photos:
            row["image"].paste("red", (5, 5, 20, 20))
            labels[pictures.save(Path(part, f"{row['image_id']}.png"), row["image"]).name] = row["objects"]
    Path("labels.json").write_text(json.dumps(labels))
    recipe = {"model_name_or_path": tiny_model_dir, "encoder": config.encoder, "localiser": "patches"}
    Path("r.yaml").write_text(json.dumps(recipe | {"require_gain": False, "max_new_tokens": 2, "cost_images": 1}))
    model, test = f"--model_name_or_path {tiny_model_dir} --max_new_tokens 2", "--images test --annotations labels.json"
    for line in (
        "router collect --config r.yaml --images train --annotations labels.json --visual_prompts crop --output_dir s",
        "router train --config r.yaml --scores s --output_dir router",
        "router apply --router router --images test --output_dir marked",
        f"caption {model} --router router --images test --output captions.jsonl",
        f"eval {model} --router router {test} --output_dir one",
        f"router eval --config r.yaml --router router {test} --output_dir table --json",
    ):
        capsys.readouterr()
        assert main(line.split()) == 0, line
    costs = json.loads(capsys.readouterr().out)["costs"]
    assert costs["oracle"]["tflops"] == pytest.approx(2 * costs["baseline"]["tflops"]) and costs["oracle"]["tflops"]
    assert "with a router" in Path("one/results.json").read_text() and len(list(Path("marked").iterdir())) == 4
    assert "was trained for" not in caplog.text

    Path("r.yaml").write_text("encodr: x")
    assert main(["router", "train", "--config", "r.yaml", "--scores", "s", "--output_dir", "new"]) == 1
    assert "--encodr" in capsys.readouterr().err


@pytest.mark.parametrize("recipe", sorted((ROOT / "recipes").glob("router_*.yaml")), ids=lambda path: path.stem)
def test_each_recipe_reaches_the_trainer(recipe, monkeypatch):
    seen = []
    monkeypatch.setattr(bbvpe, "train_router", lambda scores, folder, config, **_: seen.append(config))
    assert main(["router", "train", "--config", recipe.stem, "--scores", "s", "--output_dir", "r"]) == 0
    assert (seen[0].objective == "best_prompt") == ("paper" in recipe.stem) == (not seen[0].require_gain)


def test_a_flag_at_its_default_value_still_overrides_the_recipe(router_dir, tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr("trl_vlm_halluc.cli.router_eval.run", lambda args: seen.append(args.protocol))
    line = f"router eval --config router_paper_llava --router {router_dir} --images {tmp_path} --output_dir out"
    assert main(line.split()) == main([*line.split(), "--protocol", "default"]) == 0
    assert seen == ["reference", "default"]


def test_the_shipped_router_opens_and_chooses(caplog):
    with caplog.at_level(logging.WARNING):
        router = Router.from_pretrained(ROOT / "examples/routers/smolvlm-256m")
    assert router.draws == ("draws nothing" not in caplog.text) and len(router.trained_on) >= 300
    assert router.preferred(pictures.scene()) in router.pool
