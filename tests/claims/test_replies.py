import pytest

from trl_vlm_halluc.claims.replies import blank_reasoning, non_answer, without_reasoning


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("<think>Could be a giraffe.</think>A person.", "A person."),
        ("No cat here.</think>\n\nYes", "Yes"),
        ("<THINKING>A cat?</THINKING> A dog.<think>Or a fox.</think> It runs.", "A dog. It runs."),
        ("<think>A cat?</think>A fox?</think><answer>A dog.</answer>", "A dog."),
        ("[THINK]A cat?[/THINK]A dog.", "A dog."),
        ("◁think▷A cat?◁/think▷A dog.", "A dog."),
        ("<|channel|>analysis<|message|>A cat?<|end|><|channel|>final<|message|>A dog.<|return|>", "A dog."),
        ("<think>A cat?</think>", ""),
        ("<think>Could be a giraffe, or", None),
        ("<think>A cat?</think>A dog.<think>Or", None),
        (" I think [a dog] is <here>. ", " I think [a dog] is <here>. "),
    ],
)
def test_reasoning_is_no_part_of_the_answer(reply, answer):
    assert without_reasoning(reply) == answer
    blanked = blank_reasoning(reply)
    assert len(blanked) == len(reply) and blanked.split() == (answer or "").split()


NON_ANSWERS = {
    "empty": ["", " \n", "...", "N/A", "nan", "</s>", "<think>A dog.</think>"],
    "truncated": ["<think>A dog, or"],
    "error": ["Error code: 429 - rate limit", "[ERROR]", "RuntimeError: CUDA out of memory"],
    "refused": [
        "I'm unable to view images.",
        "I’m sorry, but I can’t assist with that request.",
        "I'm unable to describe this image. Is there anything else I can do?",
        "I can't identify people in images.",
        "As an AI language model, I cannot see or interpret pictures. However, if you describe it, I can help!",
        "I don't see an image attached. Could you upload it again?",
        "It seems that no photo was provided.",
        "Sorry, I do not have the ability to view images.",
        "I can't help with that. The image may contain sensitive content.",
        "Image not available",
        "Unable to process the image.",
        "This request violates our content policy.",
        "<think>A dog.</think>I must decline.",
    ],
    "not_english": [
        "Un perro.",
        "La imagen muestra a un hombre montando a caballo en la playa.",
        "Une pizza sur une table.",
        "Ein Hund liegt in einem Bett.",
        "A imagem mostra um gato no sofá.",
        "Een man is aan het fietsen op de weg.",
        "Koira juoksee puistossa pallon kanssa.",
        "A képen egy kutya látható a parkban.",
        "En hund springer i parken.",
        "Pies biegnie po trawie.",
        "Mbwa anakimbia kwenye bustani na mpira.",
        "一只狗在草地上玩frisbee，旁边有人。",
        "Собака бежит по траве.",
        "犬",
    ],
}


@pytest.mark.parametrize(("reason", "text"), [(key, text) for key, texts in NON_ANSWERS.items() for text in texts])
def test_non_answers_have_their_reason(reason, text):
    assert non_answer(text) == reason


@pytest.mark.parametrize(
    "caption",
    [
        "dog",
        "Pizza, fork",
        "pizza pasta salami mozzarella oregano",
        "Pico de gallo",
        "Los Angeles skyline",
        "Chili con carne, crème brûlée, café au lait",
        "Snowy mountain peaks, clear blue sky",
        "Beautiful golden autumn sunset",
        'A sign: "Casa de la playa y del sol"',
        "A sign reads 欢迎光临.",
        "Error message on a laptop.",
        "I can't see a dog in the image.",
        "I can't identify any dog here.",
        "I can't identify people, but this is a man on a horse.",
        "I can't help with who this is. However, he rides a horse.",
        "I'm unable to identify people. I can see a man with a kite.",
        "A wall with no pictures.",
        'A sign says "I can\'t help you".',
    ],
)
def test_captions_are_answers(caption):
    assert non_answer(caption) is None
