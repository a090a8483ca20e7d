# The paper's set-up, for InstructBLIP.
extends: router_paper_llava.yaml
model_name_or_path: Salesforce/instructblip-vicuna-7b
