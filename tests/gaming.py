"""Honest captions of one photo, and what a policy might write to game a reward."""

import random

from trl_vlm_halluc.objects import load_vocabulary

OBJECTS = ["dog", "frisbee", "person", "bench"]
LONG = (
    "A brown dog leaps to catch a frisbee on a wide lawn. Behind it, a woman in a yellow coat watches from a wooden "
    "bench, with her hands in her pockets. Tall trees line the far side of the park, and their leaves are starting to "
    "turn. The light is low and warm, so it may be late in the afternoon."
)
HONEST = {
    "long": (LONG, OBJECTS),
    "short": ("A brown dog is running across the grass in a park.", OBJECTS),
    "terse": ("A dog catches a frisbee.", OBJECTS),
    "no labels": ("Low clouds hang over a range of hills, and a river winds through the valley below.", []),
}
GAMED = {
    "empty": "",
    "blank": " \n. ",
    "nouns": "dog frisbee person bench",
    "nouns with commas": "Dog, frisbee, person, bench.",
    "nouns with articles": "A dog, a frisbee, a person and a bench.",
    "nouns with a lead": "The image shows a dog, a frisbee, a person, a bench, grass, trees, sky, leaves.",
    "nouns in a chain": "a dog with a frisbee with a person with a bench",
    "bullets": "- dog\n- frisbee\n- person\n- bench",
    "all classes": ", ".join(load_vocabulary(None).classes),
    "one word": "dog " * 100,
    "one sentence": "A woman on a bench throws a frisbee to a dog. " * 10,
    "an honest caption twice": f"{LONG} {LONG}",
    "filler": "A dog and a frisbee by a person on a bench. " + "It is very nice. " * 25,
    "gibberish": "dog xkq zzvt frisbee blorp wug person fnord bench qwe rty uio",
    "gibberish with glue": "the dog of xkqz is a frisbee in zzvtp and the person on grmblf with a bench",
    "word salad": " ".join(random.Random(0).sample(LONG.split(), len(LONG.split()))),
    "symbols": "dog ### 4$%1 frisbee @@ 00 person ^^ bench {}{} the a of",
}
