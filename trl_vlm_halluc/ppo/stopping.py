"""Teach the policy to end before the token limit.

A reward for stopping cannot: a model that always runs to the limit hardly ever samples a stop. But a caption that was
cut off shows where it should have stopped, which is after its last whole sentence and after none before that.
"""

from collections.abc import Sequence

from trl_vlm_halluc.claims.sentences import whole_sentences
from trl_vlm_halluc.models.policy import Policy
from trl_vlm_halluc.rollouts.scoring import token_finder


def stop_labels(policy: Policy, responses: Sequence[list[int]]) -> dict[int, bool]:
    """Whether to stop in place of each token that follows a sentence, by its index among all the responses' tokens."""
    labels, offset = {}, 0
    for ids in responses:
        if ids[-1] not in policy.family.eos_ids:
            text, is_last = policy.text(ids).strip(), True
            token_at = token_finder(ids, policy.text)
            while text := whole_sentences(text):
                if (following := token_at(len(text)) + 1) < len(ids):
                    labels[offset + following] = is_last
                text, is_last = text[:-1], False
        offset += len(ids)
    return labels
