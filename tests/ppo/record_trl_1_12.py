"""Record trl_1_12.json by running lines of TRL 1.12's own `PPOTrainer.train` on random tensors.

pip install --no-deps --target SCRATCH trl==1.12.0
python tests/ppo/record_trl_1_12.py SCRATCH
"""

import ast
import json
import sys
import textwrap
from pathlib import Path
from types import SimpleNamespace

import torch

source = (Path(sys.argv[1]) / "trl/experimental/ppo/ppo_trainer.py").read_text()
settings = {"gamma": 0.99, "lam": 0.95, "cliprange": 0.2, "cliprange_value": 0.2, "vf_coef": 0.1}
scope = {"torch": torch, "args": SimpleNamespace(**settings)}
for node in ast.parse(source).body:
    if isinstance(node, ast.FunctionDef) and node.name.startswith("masked_"):
        exec(ast.unparse(node), scope)


def run(first, last):
    start = source.rindex("\n", 0, source.index(first))
    exec(textwrap.dedent(source[start : source.index(last, start) + len(last)]), scope)


torch.manual_seed(0)
padding = torch.arange(6) >= torch.tensor([6, 1, 3, 5])[:, None]


def noise(scale=1.0):
    return (scale * torch.randn(4, 6)).masked_fill(padding, 0)


inputs = {"rewards": noise(), "values": noise(), "logprobs": -noise().abs(), "ref_logprobs": -noise().abs()}
inputs |= {"vpred": inputs["values"] + noise(0.4), "new_logprobs": inputs["logprobs"] + noise(0.4)}
# TRL's value mask reaches one token into the padding, where it puts the reward. That placement is not compared.
scope |= {**inputs, "responses": padding, "padding_mask": padding, "padding_mask_p1": padding}
run("lastgaelam = 0", "advantages = torch.masked_fill(advantages, padding_mask, 0)")
scope |= {"mb_values": scope["values"], "mb_return": scope["returns"], "mb_logprobs": scope["logprobs"]}
scope |= {"mb_advantage": scope["advantages"], "micro_batch_inds": slice(None)}
run("vpredclipped = torch.clamp(", "loss = pg_loss + args.vf_coef * vf_loss")
outputs = {name: scope[name] for name in ("advantages", "returns", "pg_loss", "vf_loss", "vf_clipfrac")}
for estimator in ("k1", "k3"):
    scope["args"].kl_estimator = estimator
    run("logr = ref_logprobs - logprobs", "# Else statement is k3")
    outputs[estimator] = scope["kl"]

tensors = {name: tensor.tolist() for name, tensor in {**inputs, **outputs, "mask": ~padding}.items()}
Path(__file__).with_name("trl_1_12.json").write_text(json.dumps({**settings, **tensors}) + "\n")
