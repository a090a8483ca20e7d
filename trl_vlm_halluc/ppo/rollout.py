"""Sample a rollout, score it and work out its advantages."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from trl_vlm_halluc.models.generation import Completion
from trl_vlm_halluc.models.packing import Prompt
from trl_vlm_halluc.ppo import advantages as estimate
from trl_vlm_halluc.ppo.actor_critic import CAPTION, WORD, ActorCritic
from trl_vlm_halluc.ppo.config import VLMPPOConfig
from trl_vlm_halluc.ppo.questions import Question, Quiz
from trl_vlm_halluc.rollouts.episodes import Draw, Example, Schedule, random
from trl_vlm_halluc.rollouts.sampling import BaseLengths, batches, sample
from trl_vlm_halluc.rollouts.scoring import Scorer, Scores, credit_per_token


@dataclass
class Experience:
    """What the updates need of B captions of at most T tokens."""

    tokens: Tensor  # [B, T]
    mask: Tensor  # [B, T], true for real tokens
    log_probs: Tensor  # [B, T], as sampled
    states: Tensor  # [B, T, H], the critic's inputs
    values: Tensor  # [B, T, 2]
    returns: Tensor  # [B, T, 2]
    advantages: Tensor  # [B, T]


@dataclass
class Episodes:
    """This process's part of a rollout, before anything is sampled."""

    numbers: range
    visits: list[int]
    examples: list[Example]
    prompts: list[Prompt]
    reference_prompts: list[Prompt]
    questions: list[list[Question]]  # a visit's go with its first episode, so that any batching asks them once


@dataclass
class Outcome:
    """What happened in a rollout, for the log."""

    completions: list[Completion]
    scores: Scores
    kl: Tensor  # [B, T]


class Collector:
    def __init__(
        self,
        model: ActorCritic,
        schedule: Schedule,
        scorer: Scorer,
        quiz: Quiz,
        args: VLMPPOConfig,
        total: estimate.Total,
    ) -> None:
        self.model, self.schedule, self.scorer, self.args, self.total = model, schedule, scorer, args, total
        self.policy, self.quiz = model.policy, quiz
        self.base_lengths = BaseLengths(
            self.policy, schedule.photos, args.response_length, args.local_rollout_forward_batch_size
        )

    def episodes(self, rollout: int) -> Episodes:
        first = rollout * self.args.batch_size + self.args.process_index * self.args.local_batch_size
        numbers = range(first, first + self.args.local_batch_size)
        visits = [number // self.args.num_generations for number in numbers]
        by_visit, questions = {}, {}
        for visit in dict.fromkeys(visits):
            example = self.schedule.example(visit)
            photo = self.policy.encode(example.row["image"])
            by_visit[visit] = (
                example,
                self.policy.prompt(photo, example.instruction),
                self.policy.prompt(photo, example.instruction, with_soft_prompt=False),
            )
            if self.quiz.weight:
                questions[visit * self.args.num_generations] = self.quiz.questions(visit, example.row, photo)
        examples, prompts, references = map(list, zip(*(by_visit[visit] for visit in visits), strict=True))
        return Episodes(numbers, visits, examples, prompts, references, [questions.get(n, []) for n in numbers])

    @torch.no_grad()
    def collect(self, episodes: Episodes, kl_coef: float, trainer_state: Any) -> tuple[Experience, Outcome]:
        args = self.args
        completions = self.sample(episodes)
        responses = [completion.token_ids for completion in completions]
        mask = self._padded([[True] * len(response) for response in responses])
        log_probs = self._padded([completion.log_probs or [] for completion in completions])
        reference_log_probs, states = self.reference(episodes.reference_prompts, responses, mask)
        kl = estimate.kl_per_token(log_probs, reference_log_probs, args.kl_estimator)

        scores = self.scorer(episodes.examples, completions, trainer_state, self.base_lengths)
        for row, completion in enumerate(completions):
            scores.totals[row] -= (args.missing_eos_penalty or 0.0) * completion.truncated
        pairs = zip(scores.credits, completions, strict=True)
        word_credit = self._padded([credit_per_token(credits, text, self.policy.text) for credits, text in pairs])
        caption_credit = mask.new_tensor(scores.totals, dtype=torch.float32) - word_credit.sum(1)
        if args.group_baseline:
            caption_credit = estimate.minus_group_baseline(
                caption_credit, torch.tensor(episodes.visits).to(mask.device)
            )
        rewards = torch.stack([estimate.on_last_token(caption_credit, mask), word_credit - kl_coef * kl], -1)
        if args.whiten_rewards:
            rewards *= estimate.mean_and_scale(rewards.sum(-1), mask, self.total)[1]

        # Credit for a word fades within a few tokens. A reward for the whole caption must reach its first.
        values, returns, advantages = self.model.values(states), torch.zeros_like(rewards), torch.zeros_like(rewards)
        for kind, gamma in ((CAPTION, args.gamma), (WORD, args.word_gamma)):
            estimates = estimate.gae(rewards[..., kind], values[..., kind], mask, gamma, args.lam)
            advantages[..., kind], returns[..., kind] = estimates
        advantages = estimate.whiten(advantages.sum(-1), mask, self.total)
        experience = Experience(self._padded(responses), mask, log_probs, states, values, returns, advantages)
        return experience, Outcome(completions, scores, kl)

    def sample(self, episodes: Episodes) -> list[Completion]:
        args = self.args
        return sample(
            self.policy,
            episodes.prompts,
            episodes.numbers,
            seed=args.seed,
            temperature=args.temperature,
            max_new_tokens=args.response_length,
            batch_size=args.local_rollout_forward_batch_size,
        )

    def reference(self, prompts: list[Prompt], responses: list[list[int]], mask: Tensor) -> tuple[Tensor, Tensor]:
        """The base model's log-probs [B, T] and the critic's inputs [B, T, H]."""
        size = self.args.per_device_train_batch_size
        parts = [self.model.reference(prompts[rows], responses[rows]) for rows in batches(len(prompts), size)]
        log_probs, states = (torch.cat(part) for part in zip(*parts, strict=True))
        return _unpacked(log_probs, mask), _unpacked(states, mask)

    def _padded(self, rows: Sequence[Sequence[float]]) -> Tensor:
        return pad_sequence([torch.tensor(row) for row in rows], batch_first=True).to(self.args.device)


def _unpacked(values: Tensor, mask: Tensor) -> Tensor:
    return values.new_zeros(*mask.shape, *values.shape[1:]).index_put_((mask,), values)


def mini_batch(episodes: Episodes, step: int, args: VLMPPOConfig) -> list[int]:
    """The rows of one step. Photos are shuffled anew each epoch, and their captions stay together to share a prefix."""
    epoch, index = divmod(step, args.num_mini_batches)
    rank = {visit: random(args.seed, Draw.MINI_BATCHES, epoch, visit).random() for visit in set(episodes.visits)}
    rows = sorted(range(len(episodes.visits)), key=lambda row: rank[episodes.visits[row]])
    return rows[index * args.local_mini_batch_size :][: args.local_mini_batch_size]
