"""`pairs`: preference pairs for DPO."""

import argparse

from trl_vlm_halluc.cli.check_flags import add_check_arguments, check_options
from trl_vlm_halluc.cli.client_flags import add_caption_arguments, add_client_arguments, client_from_args
from trl_vlm_halluc.cli.flags import add_data_arguments, check_data_arguments, dataset_from_args
from trl_vlm_halluc.cli.outputs import add_overwrite_argument
from trl_vlm_halluc.clients.base import SAMPLING_TEMPERATURE
lazy from trl_vlm_halluc.rollouts.pairs import write_pairs
lazy from trl_vlm_halluc.verifiers import Checker


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output_dir", required=True, metavar="DIR", help="Opens with datasets.load_from_disk.")
    add_overwrite_argument(parser)
    add_client_arguments(parser)
    add_data_arguments(parser, labels=False)
    add_caption_arguments(parser)
    group = parser.add_argument_group("sampling")
    group.add_argument("--num_generations", type=int, default=4, metavar="N", help="Captions a photo (default: 4).")
    group.add_argument("--temperature", type=float, default=SAMPLING_TEMPERATURE, help="(default: %(default)s)")
    group.add_argument("--seed", type=int, default=0, help="Of a local model's samples (default: 0).")
    add_check_arguments(parser, strictness=False)


def run(args: argparse.Namespace) -> None:
    check_data_arguments(args)
    dataset = dataset_from_args(args, labels=False)
    names = ("prompt", "max_new_tokens", "num_generations", "temperature", "seed", "overwrite")
    settings = {name: getattr(args, name) for name in names}
    checker = Checker(**check_options(args))
    count = write_pairs(client_from_args(args), dataset, args.output_dir, checker=checker, **settings)
    print(f"Wrote {count} pairs, of {len(dataset)} photos, to {args.output_dir}.")
