# The paper's set-up, for Claude. Where the service has retired this model, give --model_name_or_path.
extends: router_paper_llava.yaml
model_name_or_path: anthropic:claude-3-sonnet-20240229
