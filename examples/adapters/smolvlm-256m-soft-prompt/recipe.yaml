# trl-vlm-halluc train --config recipe.yaml --images COCO_PHOTOS --output_dir run
extends: ../smolvlm-256m-human-free/recipe.yaml
total_episodes: 1024
lora_r: 0
question_weight: 0
weight_averaging: 0
soft_prompt_learning_rate: 0.05
reward_kwargs:
  faithful: {true_bonus: 0.4, denial_penalty: 0.0, stutter_penalty: 0.0}
