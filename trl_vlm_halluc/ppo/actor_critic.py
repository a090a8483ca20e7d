"""The module that is trained: the policy's adapters, and a critic on the same frozen backbone."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from trl_vlm_halluc.models.packing import Prompt
from trl_vlm_halluc.models.policy import Policy
from trl_vlm_halluc.ppo.questions import Question

CAPTION, WORD = 0, 1  # the two kinds of credit, each with its own discount and its own value


class Pass(NamedTuple):
    """What one forward pass gives, for N response tokens."""

    log_probs: Tensor  # [N]
    entropy: Tensor  # [N]
    values: Tensor  # [N, 2]
    answer_log_probs: Tensor  # of each question's right answer
    stop_log_probs: Tensor  # of the right choice, to stop or to go on, at each labelled token


class ActorCritic(nn.Module):
    def __init__(self, policy: Policy, temperature: float) -> None:
        super().__init__()
        self.policy, self.temperature = policy, temperature
        self.config = policy.backbone.config
        self.critic = nn.Linear(policy.family.output_layer.in_features, 2, device=policy.backbone.device)
        for parameter in self.critic.parameters():
            nn.init.zeros_(parameter)

    @torch.no_grad()
    def reference(self, prompts: Sequence[Prompt], responses: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
        """The base model's log-probs [N] and the critic's inputs [N, H], for N response tokens, from one pass."""
        with self.policy.lora_disabled():
            hidden = self.policy.decoder.read(prompts, responses)
        log_probs = self.policy.head.log_probs(hidden, _flat(responses, hidden.device), self.temperature)
        # At unit length, one learning rate suits every backbone.
        return log_probs, nn.functional.normalize(hidden.float(), dim=-1)

    def values(self, states: Tensor) -> Tensor:
        return self.critic(states.to(self.critic.weight.dtype)).float()

    def forward(
        self,
        prompts: Sequence[Prompt],
        responses: Sequence[Sequence[int]],
        states: Tensor,
        questions: Sequence[Question] = (),
        stops: Mapping[int, bool] = frozendict(),
    ) -> Pass:
        with torch.autocast(states.device.type, enabled=False):  # the same arithmetic as in sampling
            # One pass, so that a question shares its photo's prefix with the captions.
            hidden = self.policy.decoder.read(
                [*prompts, *(question.prompt for question in questions)],
                [*responses, *(question.answer_ids[:1] for question in questions)],
            )
            tokens = _flat(responses, hidden.device)
            hidden, asked = hidden.split([len(tokens), len(questions)])
            log_probs, entropy = self.policy.head.differentiable_log_probs(hidden, tokens, self.temperature)
            lessons = self._answer_log_probs(asked, questions), self._stop_log_probs(hidden, stops)
            return Pass(log_probs, entropy, self.values(states), *lessons)

    def _stop_log_probs(self, hidden: Tensor, stops: Mapping[int, bool]) -> Tensor:
        if not stops:
            return hidden.new_zeros(0)
        logits = self.policy.head.logits(hidden[list(stops)])
        ends = torch.tensor(self.policy.family.eos_ids, device=hidden.device)
        log_odds = logits[:, ends].logsumexp(1) - logits.index_fill(1, ends, -torch.inf).logsumexp(1)
        return nn.functional.logsigmoid(log_odds * log_odds.new_tensor([1 if stop else -1 for stop in stops.values()]))

    def _answer_log_probs(self, hidden: Tensor, questions: Sequence[Question]) -> Tensor:
        if not questions:
            return hidden.new_zeros(0)
        log_probs = self.policy.head.logits(hidden).log_softmax(-1)
        return torch.stack([row[q.answer_ids].logsumexp(0) for row, q in zip(log_probs, questions, strict=True)])

    def load_state_dict(self, state_dict: Any, strict: bool = True, assign: bool = False) -> Any:
        """DeepSpeed resumes through this, from a checkpoint that leaves the frozen backbone out."""
        return super().load_state_dict(state_dict, strict=False, assign=assign)

    def activation_checkpointing_enable(self, **kwargs: Any) -> None:
        self.policy.family.text_model.activation_checkpointing_enable(**kwargs)


def _flat(responses: Sequence[Sequence[int]], device: torch.device) -> Tensor:
    return torch.tensor([token for response in responses for token in response], device=device)
