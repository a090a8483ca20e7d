# The paper's set-up, for GPT-4o. Where the service has retired this model, give --model_name_or_path.
extends: router_paper_llava.yaml
model_name_or_path: openai:gpt-4o-2024-08-06
