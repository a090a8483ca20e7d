# The second stage, which trades some of the recall gained for fewer invented objects:
# trl-vlm-halluc train --config stricter.yaml --images COCO_PHOTOS --output_dir run --resume_from_checkpoint
extends: recipe.yaml
total_episodes: 10240
reward_kwargs:
  faithful: {true_bonus: 0.4, invented_penalty: 1.2, first_invented_penalty: 1.0, uncertain_penalty: 0.4}
