"""The MLP that scores the visual prompts, and how it learns. Features are [N, D], and scores [N, P], `none` first."""

import copy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from trl_vlm_halluc.bbvpe.settings import RouterConfig
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.metrics import Estimate, Tally

MIN_PICTURES = 10
STOPPING_SHARE = 0.2


class Scorer(nn.Module):
    mean: Tensor
    scale: Tensor

    def __init__(self, features: int, hidden_size: int, prompts: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("scale", torch.ones(()))
        self.hidden = nn.Sequential(nn.Linear(features, hidden_size), nn.GELU(), nn.Dropout(dropout))
        self.output = nn.Linear(hidden_size, prompts)

    def forward(self, features: Tensor) -> Tensor:
        return self.output(self.hidden((features - self.mean) / self.scale))


class Examples(NamedTuple):
    features: Tensor
    targets: Tensor  # [N, P] gains, or [N] best prompts

    def loss(self, scorer: Scorer, rows: Tensor) -> Tensor:
        loss = nn.functional.mse_loss if self.targets.is_floating_point() else nn.functional.cross_entropy
        return loss(scorer(self.features[rows]), self.targets[rows])


def has_one_best(scores: Tensor) -> Tensor:
    return (scores == scores.amax(1, keepdim=True)).sum(1) == 1


def _examples(features: Tensor, scores: Tensor, objective: str) -> Examples:
    if objective == "best_prompt":
        if not (unique := has_one_best(scores)).any():
            raise InputError("Too few pictures have one best prompt. Collect more, or use --objective all_scores.")
        return Examples(features[unique], scores[unique].argmax(1))
    gains = scores - scores.mean(1, keepdim=True)  # how hard a picture is says nothing about which prompt to choose
    return Examples(features, gains / gains.std().clamp(min=1e-6))


@torch.enable_grad()
def fit(features: Tensor, scores: Tensor, config: RouterConfig) -> Scorer:
    examples = _examples(features, scores, config.objective)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(config.seed)
        scorer = Scorer(features.shape[1], config.hidden_size, scores.shape[1], config.dropout)
        scorer.mean, scorer.scale = features.mean(0), (features - features.mean(0)).std().clamp(min=1e-6)
        # It starts as the best fixed prompt, and stays so if the pictures tell it nothing more.
        nn.init.zeros_(scorer.output.weight)
        scorer.output.bias.data = examples.targets.mean(0) if config.objective == "all_scores" else 0 * scores[0]

        order = torch.randperm(len(examples.targets))
        set_aside = int(STOPPING_SHARE * len(order)) if config.patience else 0
        stopping, training = order[:set_aside], order[set_aside:]
        optimizer = torch.optim.AdamW(scorer.parameters(), config.learning_rate, weight_decay=config.weight_decay)
        best, best_loss, best_epoch = scorer, torch.inf, 0
        for epoch in range(config.num_train_epochs + 1):
            if set_aside and (loss := examples.loss(scorer.eval(), stopping).item()) < best_loss:
                best, best_loss, best_epoch = copy.deepcopy(scorer), loss, epoch
            if epoch == config.num_train_epochs or (set_aside and epoch - best_epoch >= config.patience):
                break
            for rows in training[torch.randperm(len(training))].split(config.batch_size):
                optimizer.zero_grad()
                examples.loss(scorer.train(), rows).backward()
                optimizer.step()
    return best.eval().requires_grad_(False)


def validated_gain(features: Tensor, scores: Tensor, groups: list[str], config: RouterConfig) -> Estimate:
    """The mean score over `none`'s, with each picture routed by an MLP that saw neither it nor a copy in its group."""
    names, group_of = np.unique(groups, return_inverse=True)
    if len(names) < (needed := max(MIN_PICTURES, config.folds)):
        raise InputError(f"A router needs the scores of at least {needed} different pictures, not {len(names)}.")
    folds = torch.from_numpy(np.random.default_rng(config.seed).permutation(len(names))[group_of] % config.folds)
    choices = torch.zeros(len(scores), dtype=torch.long)
    for fold in range(config.folds):
        held = folds == fold
        choices[held] = fit(features[~held], scores[~held], config)(features[held]).argmax(1)
    gains = (scores.gather(1, choices[:, None])[:, 0] - scores[:, 0]).numpy()
    return Tally.of(groups, {"gain": (gains, np.ones(len(gains)))}).intervals()["gain"]
