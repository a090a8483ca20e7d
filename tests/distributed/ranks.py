"""What each of two CPU ranks runs: `torchrun ranks.py MODE MODEL FOLDER`. The tests read what it leaves in FOLDER."""

import json
import os
import sys
from pathlib import Path

import tiny
import torch
import yaml
from accelerate import DistributedType, PartialState
from training import make_trainer, planted_reward
from transformers import TrainerCallback

from trl_vlm_halluc.cli.main import main
from trl_vlm_halluc.ppo import zero

# Plain SGD at a rate of 1 turns a gradient into the change of the weights, which every set-up saves alike.
ONE_STEP = {
    "question_weight": 2,
    "max_steps": 1,
    "num_mini_batches": 1,
    "optim": "sgd",
    "max_grad_norm": 0.0,
    "num_virtual_tokens": 2,
}
ONE_STEP |= {"learning_rate": 1.0, "critic_learning_rate": 1.0}
RUN = {
    "question_weight": 2,
    "max_steps": 6,
    "save_steps": 2,
    "num_virtual_tokens": 2,
    "learning_rate": 0.01,
    "optim": "adamw_torch",
}


def one_step(model, folder, processes, **settings):
    """The same 8 uneven captions, on any number of processes."""
    count = 4 // processes
    trainer = make_trainer(
        model, folder, per_device_train_batch_size=2, gradient_accumulation_steps=count, **ONE_STEP | settings
    )
    trainer.policy.backbone.generation_config.eos_token_id = list(range(20, 70))
    trainer.train()


def probe(policy):
    prompt = policy.prompt(policy.encode(tiny.picture(0)), "Please")
    response = [30, 31, 32]
    return policy.head.log_probs(policy.decoder.read([prompt], [response]), torch.tensor(response), 1.0).tolist()


class StopAlone(TrainerCallback):
    def on_step_end(self, args, state, control, **kwargs):
        control.should_training_stop = args.process_index == 1 and state.global_step == 3


def train(mode, model, folder, rank):
    def settings():
        if mode == "ddp":
            return {"use_cpu": True}
        shipped = yaml.safe_load((Path(__file__).parents[2] / f"recipes/accelerate/{mode}.yaml").read_text())
        zero_config = {"stage": shipped["deepspeed_config"]["zero_stage"]}
        if mode == "zero3":
            zero_config["stage3_param_persistence_threshold"] = 0  # or a model this small would not be sharded
        auto = dict.fromkeys(
            ["train_micro_batch_size_per_gpu", "gradient_accumulation_steps", "gradient_clipping"], "auto"
        )
        return {
            "use_cpu": False,
            "deepspeed": {"zero_optimization": zero_config | {"reduce_bucket_size": 10**5}, **auto},
        }

    if mode != "ddp":  # accelerate picks no backend without a GPU
        PartialState._prepare_backend = lambda *args, **kwargs: ("gloo", DistributedType.MULTI_CPU)
    one_step(model, folder / "one_step", 2, **settings())

    def run(name, callbacks=None, resume=None):
        extra = {"callbacks": callbacks, "eval_dataset": tiny.dataset(7)}
        # Forced apart: one rank has no cache, and ends its captions far sooner.
        trainer = make_trainer(
            model, folder / name, planted_reward, None, extra, **RUN, **settings(), feature_cache_gb=rank
        )
        eos = trainer.policy.backbone.generation_config.eos_token_id
        trainer.policy.backbone.generation_config.eos_token_id = list(range(200)) if rank else eos
        trainer.train(resume)
        trainer.policy.backbone.generation_config.eos_token_id = eos
        return trainer

    stopped_at = run("resumed", [StopAlone()]).state.global_step
    run("resumed", resume=True)
    trainer = run("unbroken")
    engine = trainer.model_wrapped
    report = {"engine": type(engine).__name__, "stopped_at": stopped_at, "evaluation": trainer.evaluate()}
    report["stage"] = engine.zero_optimization_stage() if mode != "ddp" else None
    report["backbone_is_sharded"] = trainer.policy.family.output_layer.weight.numel() == 0
    with zero.unsharded(engine), torch.no_grad():
        report["log_probs"] = probe(trainer.policy)
    (folder / f"rank{rank}.json").write_text(json.dumps(report))


if __name__ == "__main__":
    mode, model, folder, rank = sys.argv[1], sys.argv[2], Path(sys.argv[3]), int(os.environ["RANK"])
    if mode == "commands":
        os.environ["TRL_VLM_HALLUC_CACHE"] = str(folder / f"cache{rank}")
        for command in json.loads((folder / "commands.json").read_text()):
            assert main(command) == 0
    else:
        train(mode, model, folder, rank)
