"""Sample captions, each from random numbers of its own, and measure how long the base model's are."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean

from trl_vlm_halluc.metrics.text import words
from trl_vlm_halluc.models.dialogue import Dialogue
from trl_vlm_halluc.models.generation import Completion, Sampling
from trl_vlm_halluc.models.packing import Prompt
from trl_vlm_halluc.models.policy import Policy
from trl_vlm_halluc.rollouts.episodes import Draw, Example, Photos

PHOTOS_A_PROMPT = 4


def batches(count: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))


def sample(
    policy: Policy,
    prompts: Sequence[Prompt],
    numbers: Iterable[int],
    *,
    seed: int,
    temperature: float,
    max_new_tokens: int,
    batch_size: int,
) -> list[Completion]:
    """A caption for each prompt. The seed and its number decide it, whatever it is batched with."""
    sampling = Sampling.seeded(temperature, ([seed, Draw.TOKENS, number] for number in numbers), max_new_tokens)
    parts = batches(len(prompts), batch_size)
    return [own for rows in parts for own in policy.complete(prompts[rows], max_new_tokens, sampling[rows])]


class BaseLengths:
    """The words that the base model writes for a prompt: the mean of its greedy replies for that prompt's first photos.

    Which photos those are does not depend on the run's progress, so a resumed run measures the same.
    """

    def __init__(self, policy: Policy, photos: Photos, max_new_tokens: int, batch_size: int) -> None:
        self.policy, self.photos, self.max_new_tokens, self.batch_size = policy, photos, max_new_tokens, batch_size
        self._asked: dict[str | Dialogue | None, list[int]] = defaultdict(list)
        for index, prompt in enumerate(photos.prompts):
            self._asked[prompt].append(index)
        self._words: dict[str | Dialogue, float] = {}

    def __call__(self, examples: Sequence[Example]) -> list[float]:
        asked, policy = [example.instruction for example in examples], self.policy
        new = [own for own in dict.fromkeys(asked) if own not in self._words]
        jobs = [(own, index) for own in new for index in (self._asked[own] or self._asked[None])[:PHOTOS_A_PROMPT]]
        lengths = defaultdict(list)
        for rows in batches(len(jobs), self.batch_size):
            prompts = [
                policy.prompt(policy.encode(self.photos.image(index)), own, with_soft_prompt=False)
                for own, index in jobs[rows]
            ]
            with policy.lora_disabled():
                for (own, _), reply in zip(jobs[rows], policy.complete(prompts, self.max_new_tokens), strict=True):
                    lengths[own].append(len(words(reply.text)))
        self._words |= {own: fmean(counts) for own, counts in lengths.items()}
        return [self._words[own] for own in asked]
