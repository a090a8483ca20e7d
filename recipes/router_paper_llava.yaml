# The set-up of Woo et al., "Black-Box Visual Prompt Engineering for Mitigating Object Hallucination in Large Vision
# Language Models" (Appendix A), for `router collect`, `train` and `eval`. We have not run it at this size.
model_name_or_path: llava-hf/llava-1.5-7b-hf  # the paper's liuhaotian/llava-v1.5-7b, in transformers' format
score: questions
protocol: reference

localiser: facebook/sam2-hiera-large
points_per_side: 32  # SAM 2's own default; the paper gives none

encoder: openai/clip-vit-large-patch14-336
objective: best_prompt
learning_rate: 1.0e-4
num_train_epochs: 20
patience: 0
dropout: 0.0
require_gain: false
