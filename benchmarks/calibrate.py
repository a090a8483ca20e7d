"""Fit the default verifier's probe, and print what each threshold catches and costs on photos left out of the fit.

    python benchmarks/calibrate.py --images PHOTOS --claims LABELLED.jsonl... --references CAPTIONS.json

A line of LABELLED.jsonl has `image_id`, `caption` and `claims`, each with `start`, `end`, `kind` and `verdict`. One of
COCO's reference captions for each of those photos is taken as all true. Run it again whenever `question` changes.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import torch
from labelled import overlapping, read_labelled
from tqdm import tqdm

from trl_vlm_halluc import load_policy
from trl_vlm_halluc.claims import ParserExtractor
from trl_vlm_halluc.data.ids import coco_number
from trl_vlm_halluc.data.photos import find_photos
from trl_vlm_halluc.verifiers import DEFAULT_VERIFIER
from trl_vlm_halluc.verifiers.local import LocalVerifier
from trl_vlm_halluc.verifiers.probe import SHIPPED, Probe, question_states
from trl_vlm_halluc.verifiers.questions import question

BLOCKS, PENALTY, FOLDS = 22, 1000, 5  # chosen by cross-validation; 20 to 24 blocks do about as well


def closeness(claim, label):
    shared = min(claim.end, label["end"]) - max(claim.start, label["start"])
    return (
        shared / (max(claim.end, label["end"]) - min(claim.start, label["start"])) + (claim.kind == label["kind"]) / 2
    )


def targets(claims, labels):
    """Which extracted claims are known to be false (1) or true (0). A false label goes to its closest claim alone."""
    if labels is None:
        return dict.fromkeys(claims, 0)
    verdicts = defaultdict(set)
    for label in labels:
        for claim in overlapping(claims, label):
            verdicts[claim].add(label["verdict"])
    known = {claim: 0 for claim, given in verdicts.items() if given == {"true"}}
    for label in labels:
        if label["verdict"] == "false" and (near := overlapping(claims, label)):
            known[max(near, key=lambda claim: closeness(claim, label))] = 1
    return known


def fit(states, false):
    """Logistic regression on standardised states with an L2 penalty, as weights and a bias for the raw ones."""
    mean, scale = states.mean(0), states.std(0)
    inputs, parameters = (states - mean) / scale, torch.zeros(states.shape[1] + 1, requires_grad=True)
    optimiser = torch.optim.LBFGS([parameters], max_iter=200, line_search_fn="strong_wolfe")

    def loss():
        optimiser.zero_grad()
        logits = inputs @ parameters[1:] + parameters[0]
        error = torch.nn.functional.binary_cross_entropy_with_logits(logits, false, reduction="sum")
        (total := error + PENALTY / 2 * parameters[1:].square().sum()).backward()
        return total

    optimiser.step(loss)
    weights = parameters.detach()[1:] / scale
    return weights, parameters.detach()[0] - mean @ weights


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--images", required=True)
    parser.add_argument("--claims", nargs="+", required=True)
    parser.add_argument("--references", required=True)
    args = parser.parse_args()
    rows = read_labelled(args.claims)
    folds = {image_id: index % FOLDS for index, image_id in enumerate(sorted({row["image_id"] for row in rows}))}
    references = {row["image_id"]: row for row in json.loads(Path(args.references).read_bytes())["annotations"][::-1]}
    rows += [references[image_id] for image_id in folds if image_id in references]

    questions = defaultdict(dict)
    for row, claims in zip(rows, ParserExtractor().extract(row["caption"] for row in rows), strict=True):
        row["found"] = claims
        questions[row["image_id"]] |= {claim.statement: question(claim.statement) for claim in claims}
    policy, states = LocalVerifier.in_fastest_precision(DEFAULT_VERIFIER).policy, {}
    paths = {coco_number(name): path for name, path in find_photos(args.images).items()}
    for image_id, asked in tqdm(questions.items(), "Asking", unit="photo"):
        found = question_states(policy, policy.encode(paths[image_id]), list(asked.values()), BLOCKS)
        states |= {(image_id, statement): state for statement, state in zip(asked, found.cpu(), strict=True)}

    known = {}
    for row in rows:
        known |= {(row["image_id"], own.statement): y for own, y in targets(row["found"], row.get("claims")).items()}
    inputs, false = torch.stack([states[key] for key in known]), torch.tensor(list(known.values())).float()
    weights, bias = fit(inputs, false)
    prints = [load_policy(DEFAULT_VERIFIER, dtype=own).weights_fingerprint for own in (torch.bfloat16, torch.float32)]
    probe = Probe(prints, BLOCKS, round(bias.item(), 5), [float(f"{w:.5g}") for w in weights])
    SHIPPED.write_text(json.dumps(probe._asdict()) + "\n")
    print(f"Fitted to {len(known):,} statements about {len(folds)} photos, {false.sum():.0f} of them false.")

    fold = torch.tensor([folds[image_id] for image_id, _ in known])
    fits = [fit(inputs[fold != left_out], false[fold != left_out]) for left_out in range(FOLDS)]
    worst = defaultdict(list)  # the highest p_false under each label, and in each reference caption
    for row in rows:
        weights, bias = fits[folds[row["image_id"]]]
        p_false = {own: (states[row["image_id"], own.statement] @ weights + bias).sigmoid() for own in row["found"]}
        for label in row.get("claims", [None]):
            near = overlapping(p_false, label) if label else p_false
            worst[label["verdict"] if label else "people"].append(max((p_false[own] for own in near), default=0.0))
    print("| from | false flagged | true flagged | people's captions changed |\n|---|---|---|---|")
    for threshold in (0.25, 0.28, 0.3, 0.32, 0.35, 0.4, 0.5):
        shares = ((torch.tensor(worst[name]) >= threshold).float().mean() for name in ("false", "true", "people"))
        print(f"| {threshold} |", *(f"{share:.1%} |" for share in shares))


if __name__ == "__main__":
    main()
