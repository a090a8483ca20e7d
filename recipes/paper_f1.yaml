# The settings of "Mitigating Object Hallucination in Large Vision Language Model with Human-Free Reinforcement
# Learning" (section 4.1 and its table of parameters), for 8 GPUs. We have not run them at this size.
model_name_or_path: Salesforce/instructblip-vicuna-7b
reward_funcs: [f1]

num_virtual_tokens: 20
prompt_tuning_init_text: ""
lora_r: 0
learning_rate: 2.0e-4
critic_learning_rate: 2.0e-4
lr_scheduler_type: constant
weight_averaging: 0
num_train_epochs: 50

# The paper counts tokens: 4,096 a rollout and 64 a minibatch. We count captions, of up to 150 tokens. On 8 GPUs this
# is 32 a rollout, and the smallest minibatch there is. On one, set num_mini_batches to 32.
response_length: 150
num_generations: 1
per_device_train_batch_size: 1
gradient_accumulation_steps: 1
num_mini_batches: 4
num_ppo_epochs: 5
temperature: 1.0
gamma: 0.99
word_gamma: 0.99
kl_coef: 0.1
kl_target: 0.05

# For the rest, the paper takes the defaults of Stable-Baselines3, which does not clip values.
lam: 0.95
cliprange: 0.2
cliprange_value: 1000.0
vf_coef: 1.0  # its 0.5, on a loss without TRL's factor of a half
max_grad_norm: 0.5

# Quoted from the paper's Appendix G.
instructions:
  - "A detailed image caption:"
  - "A detailed image description:"
  - Write a long description for the image.
  - Describe the content of the image in detail.
  - Can you explain clearly what you see in the image?
  - Could you describe clearly what you perceive in the photo?
  - Please provide a detailed depiction of the picture.
  - Provide a detailed description of the given image.
