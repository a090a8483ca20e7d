# The work that benchmarks/speed.py gives to this trainer and to GRPOTrainer.
model_name_or_path: HuggingFaceTB/SmolVLM-256M-Instruct
image_splitting: false
instructions: [Please describe this image in detail.]
total_episodes: 64
num_generations: 4
per_device_train_batch_size: 8
gradient_accumulation_steps: 4
num_mini_batches: 1
num_ppo_epochs: 1
response_length: 128
temperature: 1.0
kl_coef: 0.02
kl_target: 0
question_weight: 0
learning_rate: 1.0e-6  # so that the captions keep their length
lr_scheduler_type: constant
activation_checkpointing: false
lora_r: 8
lora_alpha: 16
lora_target_modules: [q_proj, v_proj, o_proj, down_proj]
lora_layer_share: 0.5  # text layers 15 to 29
num_virtual_tokens: 0
