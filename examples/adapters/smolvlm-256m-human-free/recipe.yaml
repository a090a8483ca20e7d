# trl-vlm-halluc train --config recipe.yaml --images COCO_PHOTOS --output_dir run
# stricter.yaml then continues the run. The shipped adapter reached these settings in steps, which docs/results.md lists.
model_name_or_path: HuggingFaceTB/SmolVLM-256M-Instruct
eval_size: 128
total_episodes: 8512
seed: 42

detector: facebook/detr-resnet-50
threshold: 0.7
uncertain_threshold: 0.3
reward_funcs: [faithful]
reward_kwargs:
  faithful:
    true_bonus: 0.5
    invented_penalty: 0.9
    first_invented_penalty: 0.5
    repeated_invented_penalty: 0.2
    uncertain_penalty: 0.1
    denial_penalty: 0.4
    repetition_penalty: 0.15
    stutter_penalty: 0.5
    vague_penalty: 0.1

num_virtual_tokens: 20
lora_r: 8
lora_alpha: 16
lora_target_modules: [q_proj, v_proj, o_proj, down_proj]
lora_layer_share: 1.0
learning_rate: 0.002
soft_prompt_learning_rate: 0.03
lr_scheduler_type: inverse_sqrt
lr_scheduler_kwargs: {timescale: 32}
weight_averaging: 0.25

num_generations: 4
response_length: 112
temperature: 0.7
per_device_train_batch_size: 8
gradient_accumulation_steps: 1
num_mini_batches: 8
num_ppo_epochs: 1
word_gamma: 0.8
kl_coef: 0.02
kl_target: 0.3
question_weight: 2
