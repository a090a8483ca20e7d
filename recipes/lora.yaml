# The default recipe without its soft prompt, so that `export --format peft` can write the result.
num_virtual_tokens: 0
