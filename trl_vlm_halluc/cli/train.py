"""`train`: PPO on a folder of photos."""

import argparse
import json

lazy from trl import TrlParser

from trl_vlm_halluc.cli.flags import add_data_arguments, dataset_from_args
from trl_vlm_halluc.cli.outputs import input_paths
from trl_vlm_halluc.cli.subcommands import unknown_flags
from trl_vlm_halluc.errors import InputError
lazy from trl_vlm_halluc.data import hold_back
lazy from trl_vlm_halluc.models.loading import check_model
lazy from trl_vlm_halluc.ppo import VLMPPOConfig, VLMPPOTrainer, run_folder
lazy from trl_vlm_halluc.rewards import load_rewards
lazy from trl_vlm_halluc.rollouts.scoring import Scorer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Every field of VLMPPOConfig is a flag too, such as --total_episodes. --help_config lists them."
    parser.set_defaults(config_flags=[])
    parser.add_argument(
        "--config",
        metavar="RECIPE",
        help="A YAML file of flags, or a shipped one, such as paper_f1. Flags given here override it.",
    )
    parser.add_argument("--model_name_or_path", metavar="M", help="A Hub id, a folder, or a run to train on from.")
    parser.add_argument("--output_dir", metavar="RUN", help="Where the run goes.")
    parser.add_argument("--overwrite", action="store_true", help="Delete the run that is there.")
    parser.add_argument(
        "--resume_from_checkpoint",
        nargs="?",
        const="true",
        metavar="CHECKPOINT",
        help="Go on from this checkpoint or, with none named, from the newest whole one in RUN.",
    )
    parser.add_argument(
        "--reward_funcs",
        nargs="+",
        metavar="NAME",
        help="faithful (the default), claims, f1, chair, length, or your own as module.function.",
    )
    parser.add_argument(
        "--reward_kwargs", type=json.loads, metavar="JSON", help='Their settings, as {"length": {"target_words": 60}}.'
    )
    parser.add_argument("--eval_size", type=int, metavar="N", help="Hold back N photos, and evaluate on them.")
    parser.add_argument("--help_config", action="store_true", help="List the flags of VLMPPOConfig.")
    add_data_arguments(parser, labels=True)


def run(args: argparse.Namespace) -> None:
    trainer = build_trainer(args)
    trainer.train()
    if trainer.eval_dataset is not None:
        metrics = trainer.evaluate()
        trainer.save_metrics("eval", metrics, combined=False)
    print(f"The trained model is in {args.output_dir}.")


def build_trainer(args: argparse.Namespace) -> VLMPPOTrainer:
    _check_given(args)
    rewards = load_rewards(args.reward_funcs or ["faithful"], args.reward_kwargs, args.vocabulary)
    config = _config(args)

    # Labelling can take long, so all that can be refused without the photos is refused first.
    if config.resume_from_checkpoint:
        if resumed := run_folder.checkpoint_to_resume(config.resume_from_checkpoint, args.output_dir):
            config.resume_from_checkpoint = str(resumed)
    else:
        run_folder.protect_inputs(args.output_dir, input_paths(args))
        if not config.overwrite_output_dir:
            run_folder.check_free(args.output_dir)
    check_model(args.model_name_or_path, **config.model_kwargs)
    Scorer(rewards, config.reward_weights).prepare()

    dataset, held_back = dataset_from_args(args, labels=True), None
    if args.eval_size:
        dataset, held_back = hold_back(dataset, args.eval_size)
    return VLMPPOTrainer(args.model_name_or_path, rewards, config, dataset, held_back)


def _check_given(args: argparse.Namespace) -> None:
    missing = [f"--{name}" for name in ("model_name_or_path", "output_dir") if not getattr(args, name)]
    if not args.images and not args.dataset_name:
        missing.append("--images or --dataset_name")
    if missing and not args.help_config:
        raise InputError(f"Give {' and '.join(missing)}, as a flag or in the recipe.")


def _config(args: argparse.Namespace) -> VLMPPOConfig:
    parser = TrlParser(VLMPPOConfig, prog="trl-vlm-halluc train", usage="%(prog)s [flags]", allow_abbrev=False)
    values, unknown = parser.parse_known_args(["--help"] if args.help_config else args.config_flags)
    if unknown:
        raise unknown_flags(unknown, args.parser, parser)
    resume = args.resume_from_checkpoint
    values.resume_from_checkpoint = {"true": True, "false": None}.get(str(resume).lower(), resume)
    values.output_dir = args.output_dir
    values.overwrite_output_dir |= args.overwrite
    try:
        return VLMPPOConfig(**vars(values))
    except ValueError as error:
        raise InputError(str(error)) from error
