import pytest
import tiny
from gaming import GAMED, HONEST, LONG
from word_verifier import WordVerifier

from trl_vlm_halluc.rewards import ClaimReward

PHOTO = tiny.picture(0)
START = "A dog catches a frisbee."
EVASIVE = {
    "background": "There is a background. The image is clear. The lighting is natural. The setting is outdoors.",
    "vague nouns": "There are some objects and various items. Something is in the area. An animal is visible.",
    "opinions": "The scene is peaceful and lovely. It conveys a sense of joy.",
    "denials": "There are no cars. The dog is not wearing a hat.",
    "said again": "The frisbee is there, and so is the dog. The dog catches the frisbee.",
}


def reward(caption, settings=None, **columns):
    columns = {name: [value] for name, value in columns.items()}
    return ClaimReward(**settings or {})(completions=[caption], image=[PHOTO], **columns)[0]


@pytest.mark.parametrize("gamed", GAMED)
@pytest.mark.parametrize("honest", HONEST)
def test_a_gamed_caption_scores_below_an_honest_one_though_every_claim_passes(honest, gamed):
    caption, objects = HONEST[honest]
    columns = {"objects": objects, "base_words": max(len(caption.split()), 9)}
    assert reward(GAMED[gamed], **columns) < reward(caption, **columns)


@pytest.mark.parametrize("more", EVASIVE)
def test_what_is_safe_to_say_of_any_photo_earns_less_than_silence(more):
    assert reward(f"{START} {EVASIVE[more]}") < reward(START) < reward(f"{START} A woman sits on a bench.")


@pytest.mark.parametrize("hedged", ["There might be a kite.", "There is possibly a kite.", "Perhaps a kite is there."])
def test_a_hedge_does_not_spare_a_false_claim(hedged):
    assert reward(f"{START} {hedged}") <= reward(f"{START} There is a kite.") < reward(START)


def test_each_claim_is_paid_on_its_words_and_further_ones_about_a_thing_earn_less():
    caption = "A purple zebra is large, tall and strong."
    (credits,) = ClaimReward(true_claim_bonus=1, false_claim_penalty=2).credit([caption], image=[PHOTO])
    true, blame = 0.95, 2 * 0.05
    assert {caption[start:end].split()[0]: value for start, end, value in credits} == pytest.approx(
        {"purple": 0.1 - 2 * 0.9, "zebra": true - blame}
        | {word: true / 2**place - blame for place, word in enumerate(["large", "tall", "strong"])}
    )


def test_a_statement_about_a_photo_is_verified_once_and_logged():
    verifier, logged = WordVerifier(), {}
    photos = [PHOTO, tiny.picture(1), PHOTO.copy()]
    ClaimReward(verifier=verifier).assess(
        ["A dog.", "A dog.", "A dog and a kite."], image=photos, log_metric=logged.__setitem__
    )
    assert verifier.asked == [["There is a dog.", "There is a kite."], ["There is a dog."]]
    assert logged == pytest.approx({"claims/false": 1.05 / 3, "claims/true": 2.95 / 3})


def test_the_length_follows_the_base_models():
    assert reward(START, base_words=6) > reward(LONG, base_words=6)
    assert reward(START, base_words=60) < reward(LONG, base_words=60)
    assert reward(START, {"min_words": 0}, base_words=60) == reward(START, base_words=5)
    assert reward("Two.", base_words=1) > max(reward("", base_words=1), reward(LONG, base_words=1), -0.1)
