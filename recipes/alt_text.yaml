# One sentence a photo. The reward keeps it about as long as the base model writes it.
reward_funcs: [claims]
instructions:
  - Write alt text for this image, in one short sentence.
  - Describe this image in one sentence.
response_length: 40
num_generations: 8
prompt_tuning_init_text: "Say only what you can clearly see. "
