import pytest
import tiny
from gaming import GAMED, HONEST, LONG, OBJECTS
from peft import LoraConfig

from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.metrics import quality
from trl_vlm_halluc.objects import load_vocabulary
from trl_vlm_halluc.ppo.logs import object_metrics
from trl_vlm_halluc.rewards import ChairReward, FaithfulCaptionReward, LengthReward, ObjectF1Reward
from trl_vlm_halluc.rewards.prose import degeneracy


def faithful(caption, objects=OBJECTS, **columns):
    return FaithfulCaptionReward()(completions=[caption], objects=[objects], **columns)[0]


@pytest.mark.parametrize("gamed", GAMED)
@pytest.mark.parametrize("honest", HONEST)
def test_a_gamed_caption_scores_below_an_honest_one(honest, gamed):
    caption, objects = HONEST[honest]
    assert faithful(GAMED[gamed], objects) < faithful(caption, objects)


@pytest.mark.parametrize(
    ("text", "stuttered"),
    [
        ("A dog dog sleeps.", ["dog"]),
        ("Dogs dog and a cow cows.", ["dog", "cows"]),
        ("A teddy bear teddy bear sits.", ["bear"]),
        ("A dog dog dog dog dog dog dog dog", ["dog"] * 3),  # from there on, they are repeated 4-grams
        ("It lies in the sun. Sun hats hang side by side, as a hotdog dog would.", []),
    ],
)
def test_a_stutter_is_charged_to_the_repeated_word(text, stuttered):
    (credits,) = FaithfulCaptionReward(stutter_penalty=7).credit([text], objects=[OBJECTS])
    assert [text[start:end] for start, end, value in credits if value == -7] == stuttered


def test_a_runs_recipe_tells_the_enhanced_reward_from_plain_f1(tmp_path):
    from trl_vlm_halluc.ppo import VLMPPOConfig, card

    recipe = card.recipe(VLMPPOConfig(str(tmp_path)), [ObjectF1Reward(meteor_weight=0.1, bertscore_weight=1.0)])
    assert recipe["rewards"] == [{"name": "ObjectF1Reward", "meteor_weight": 0.1, "bertscore_weight": 1.0}]


def test_real_captions_count_as_prose(shared):
    from trl_vlm_halluc.data import read_captions

    find = load_vocabulary(None).find
    captions = list(read_captions(shared / "chair/captions/opera_llava-1.5_greedy.jsonl").values())
    assert sum(degeneracy(caption, find(caption)) > 0 for caption in captions) < 0.01 * len(captions)


def test_each_fault_costs():
    assert faithful(LONG.replace("trees", "giraffes")) < faithful(LONG)
    assert faithful(LONG.replace("frisbee", "leaf")) < faithful(LONG)
    assert faithful(LONG.replace("woman", "individual")) < faithful(LONG)
    assert faithful(LONG.replace("trees", "dogs")) == pytest.approx(faithful(LONG))  # a repeat earns nothing
    assert faithful(LONG.replace("trees", "vehicles")) < faithful(LONG)


def test_credit_lands_on_the_word_and_adds_up_to_the_reward():
    reward = FaithfulCaptionReward(
        invented_penalty=1, first_invented_penalty=2, repeated_invented_penalty=4, min_words=0, true_bonus=0
    )
    caption = "A dog is chasing a cat past a kite, while a horse and a second cat look on."
    (credits,) = reward.credit(completions=[caption], objects=[["dog"]], uncertain_objects=[["kite"]])
    assert [(caption[start:end], value) for start, end, value in credits if caption[start:end] != "kite"] == [
        ("dog", 1),
        ("cat", pytest.approx(2 / 3 - 1 - 3)),
        ("horse", pytest.approx(1 / 2 - 2 / 3 - 1)),
        ("cat", -4),
    ]
    total = reward(completions=[caption], objects=[["dog"]], uncertain_objects=[["kite"]])
    assert total == [pytest.approx(sum(credit.value for credit in credits))]


def test_a_denial_costs_less_than_an_invention():
    invented, denied, silent = (
        faithful(f"{LONG} There are {words}.") for words in ("two cars", "no cars", "no clouds")
    )
    assert invented < denied < silent


def test_an_uncertain_object_is_between_true_and_invented():
    others = ["dog", "person", "bench"]
    assert faithful(LONG, others) < faithful(LONG, others, uncertain_objects=[["frisbee"]]) <= faithful(LONG)


def test_no_reward_reads_reasoning():
    thought, caption = "<think>Could be a giraffe.</think>", "A dog chases a cat."
    for reward in FaithfulCaptionReward(), ObjectF1Reward(), ChairReward(), LengthReward():
        plain, after_thought = reward([caption, thought + caption], objects=[["dog"]] * 2)
        assert plain == after_thought
    start, end, _ = FaithfulCaptionReward().credit([thought + caption], objects=[["dog"]])[0][0]
    assert (thought + caption)[start:end] == "dog"


def test_the_training_log_does_not_count_doubt_as_invention():
    rows = [{"objects": ["dog"], "uncertain_objects": ["cat"]}, {"objects": ["dog"]}, {}]
    assert object_metrics(["A dog and a cat."] * 3, rows, load_vocabulary())["chair_s"] == 0.5


def test_the_papers_rewards():
    columns = {"completions": ["A dog, a dog and a cat.", "Fog."], "objects": [["dog", "bench", "kite"], ["dog"]]}
    assert ObjectF1Reward()(**columns) == [pytest.approx(0.4), 0]
    assert ChairReward()(**columns) == [pytest.approx(2 / 3), 1]
    assert LengthReward(4)(**columns) == [-0.75, -0.75]


def test_the_enhanced_reward_adds_its_terms_where_there_are_references():
    model, captions, references = "FacebookAI/roberta-base", ["A dog runs."] * 2, [["The dogs are running."], []]
    reward = ObjectF1Reward(meteor_weight=0.1, bertscore_weight=1.0, bertscore_model=model)
    (meteor,) = quality.meteor(captions[:1], references[:1])
    (bertscore,) = quality.bertscore(captions[:1], references[:1], model=model)
    values = reward(completions=captions, objects=[["dog"]] * 2, references=references)
    assert values == pytest.approx([1 + 0.1 * meteor + bertscore, 1])
    assert values[0] > 1.5


def test_a_users_vocabulary():
    reward = FaithfulCaptionReward({"vehicle": ["lorry"], "pallet": []}, min_words=0, true_bonus=0)
    assert reward(completions=["A vehicle waits by the gate."], objects=[["lorry"]]) == [1]


@pytest.mark.parametrize("columns", [{}, {"objects": ["dog"]}])
def test_missing_or_malformed_labels_are_refused(columns):
    with pytest.raises(InputError, match="objects"):
        ObjectF1Reward()(completions=["A dog."], **columns)


def test_our_rewards_work_in_a_stock_grpo_trainer(tiny_model_dir, tmp_path):
    from trl import GRPOConfig, GRPOTrainer

    rewards = [FaithfulCaptionReward(), ObjectF1Reward(), ChairReward(), LengthReward()]
    dataset = tiny.dataset(4, prompt=[[{"role": "user", "content": "Please describe this image."}]] * 4)
    args = GRPOConfig(
        str(tmp_path),
        max_steps=1,
        logging_steps=1,
        num_generations=2,
        per_device_train_batch_size=4,
        use_cpu=True,
        max_completion_length=8,
        bf16=False,
        generation_kwargs={"suppress_tokens": list(range(3, 11))},
        save_strategy="no",
    )
    trainer = GRPOTrainer(tiny_model_dir, rewards, args, dataset, peft_config=LoraConfig(target_modules=["down_proj"]))
    trainer.train()
    row = trainer.state.log_history[0]
    assert all(f"rewards/{type(reward).__name__}/mean" in row for reward in rewards)
    assert row["rewards/FaithfulCaptionReward/mean"] < 0
