"""Average the adapters from a step on: python benchmarks/average_checkpoints.py RUN STEP OUTPUT"""

import shutil
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from trl_vlm_halluc.models.saved import CONFIG_FILE, TRAINING_IMAGES_FILE, WEIGHTS_FILE

run, first, output = Path(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3])
folders = [path for path in sorted(run.glob("checkpoint-*")) if int(path.name.partition("-")[2]) >= first]
adapters = [load_file(folder / WEIGHTS_FILE) for folder in folders]
output.mkdir(parents=True, exist_ok=True)
means = {name: torch.stack([adapter[name] for adapter in adapters]).mean(0).half() for name in adapters[0]}
save_file(means, output / WEIGHTS_FILE)  # in half precision, which halves the file
for name in (CONFIG_FILE, TRAINING_IMAGES_FILE):
    shutil.copyfile(run / name, output / name)
print(f"Averaged {len(adapters)} checkpoints.")
