# The paper's enhanced reward: F1 + 0.1 METEOR + BERTScore. It needs reference captions and the 'quality' extra.
# We have not run it at the paper's size.
extends: paper_f1.yaml
reward_kwargs:
  f1: {meteor_weight: 0.1, bertscore_weight: 1.0}
