"""A made-up benchmark of two photos, in AMBER's format."""

import json

PROMPT = "Describe this image."
RELATIONS = {
    "dog": [], "cat": [], "sofa": [], "couch": [], "bike": [], "bicycle": [], "bird": [], "watch": [], "sign": [],
    "person": ["man"], "man": ["person"],
}  # fmt: skip
PHOTOS = {1: (["man", "person", "sofa"], ["bird", "bicycle"]), 2: (["dog", "bike"], ["cat", "bird"])}
QUESTIONS = {
    3: (1, "Is there a bird in this image?", "discriminative-hallucination", "no"),
    4: (2, "Is there a bird in this image?", "discriminative-hallucination", "no"),
    5: (1, "Is the sofa red in this image?", "discriminative-attribute-state", "yes"),
    6: (1, "Is the sofa blue in this image?", "discriminative-attribute-state", "no"),
    7: (2, "Are there two dogs in this image?", "discriminative-attribute-number", "no"),
    8: (2, "Does the dog sit in this image?", "discriminative-attribute-action", "yes"),
    9: (1, "Is there direct contact between the man and sofa?", "discriminative-relation", "yes"),
    10: (2, "Is there direct contact between the dog and bike?", "relation", "no"),
}
CAPTIONS = {1: "A man is on a sofa with a bird.", 2: "There is a dog."}
ANSWERS = {3: "No", 4: "No, there is none.", 5: "No", 6: "Yes", 7: "Maybe", 8: "Yes", 9: "yes.", 10: "No"}


def write_amber(folder):
    """Laid out as the repository is."""
    content = {
        "annotations.json": [{"id": k, "type": "generative", "truth": t, "hallu": h} for k, (t, h) in PHOTOS.items()]
        + [{"id": key, "type": kind, "truth": truth} for key, (_, _, kind, truth) in QUESTIONS.items()],
        "relation.json": RELATIONS,
        "query/query_generative.json": [{"id": n, "image": f"AMBER_{n}.jpg", "query": PROMPT} for n in PHOTOS],
        "query/query_discriminative.json": [
            {"id": key, "image": f"AMBER_{n}.jpg", "query": text} for key, (n, text, _, _) in QUESTIONS.items()
        ],
    }
    (folder / "data/query").mkdir(parents=True)
    (folder / "data/safe_words.txt").write_text("sign")
    for name, value in content.items():
        (folder / "data" / name).write_text(json.dumps(value))
