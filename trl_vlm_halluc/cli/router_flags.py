"""The flags that the steps of `router` share, and `--router` of `caption` and `eval`."""

import argparse
import dataclasses
from typing import Any

lazy from datasets import Dataset

from trl_vlm_halluc import bbvpe
from trl_vlm_halluc.bbvpe.settings import LocaliserConfig
from trl_vlm_halluc.cli.outputs import add_overwrite_argument
from trl_vlm_halluc.errors import InputError
lazy from trl_vlm_halluc.clients import Client


def add_config_arguments(parser: argparse.ArgumentParser, title: str, config: Any) -> None:
    """A flag for each field. One that is not given stays None, so that a recipe or a router can fill it."""
    group = parser.add_argument_group(title)
    for field in dataclasses.fields(config):
        options = {"type": type(field.default), **field.metadata}
        default = "" if field.default is None else f" (default: {field.default})"
        options["help"] = options["help"].replace("%", "%%") + default
        if options["type"] is bool:
            options = {"help": options["help"], "action": argparse.BooleanOptionalAction}
        group.add_argument(f"--{field.name}", **options)


def given(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def config_from_args(args: argparse.Namespace, defaults: Any) -> Any:
    return dataclasses.replace(defaults, **given(args, *(field.name for field in dataclasses.fields(defaults))))


def add_step_arguments(parser: argparse.ArgumentParser, output: str) -> None:
    parser.add_argument(
        "--config", metavar="RECIPE", help="A YAML file of flags, or a shipped one, such as router_cpu."
    )
    parser.add_argument("--output_dir", required=True, metavar="DIR", help=output)
    add_overwrite_argument(parser, folder=True)


def add_asking_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--max_new_tokens", type=int, metavar="N", help="Of a reply (default: 32 for an answer, 150 for a caption)."
    )
    parser.add_argument("--seed", type=int, help="Chooses the questions and the sample of photos (default: 0).")
    parser.add_argument("--dry_run", action="store_true", help="Only localise, and say how many calls there would be.")


def add_router_arguments(parser: argparse.ArgumentParser, required: bool = False, scored: bool = False) -> None:
    """`scored` is for a command that scores against labels."""
    group = parser.add_argument_group("router")
    group.add_argument("--router", required=required, metavar="DIR", help="A visual-prompt router: a folder or Hub id.")
    group.add_argument(
        "--custom_prompts", nargs="+", metavar="MODULE.FUNCTION", help="Your own visual prompts in its pool."
    )
    if scored:
        group.add_argument(
            "--draw_from_labels", action="store_true", help="Allow boxes from the labels that are scored against."
        )
    add_config_arguments(parser, "localiser, in place of the router's own", LocaliserConfig)


def router_from_args(args: argparse.Namespace) -> bbvpe.Router | None:
    return bbvpe.Router.from_pretrained(args.router, args.custom_prompts) if args.router else None


def localiser_from_args(args: argparse.Namespace, router: bbvpe.Router | None) -> LocaliserConfig:
    """A router's settings do not carry over to another localiser."""
    keeps_own = router is not None and args.localiser in (None, router.localiser.localiser)
    return config_from_args(args, router.localiser if router and keeps_own else LocaliserConfig())


def with_router(args: argparse.Namespace, client: Client, router: bbvpe.Router | None, dataset: Dataset) -> Client:
    if router is None:
        if config_from_args(args, LocaliserConfig()) != LocaliserConfig() or args.custom_prompts:
            raise InputError("The flags of a localiser and --custom_prompts do nothing without --router.")
        return client
    localiser = bbvpe.Localiser(localiser_from_args(args, router), dataset)
    routed = bbvpe.RoutedClient(client, router, localiser)
    if hasattr(args, "draw_from_labels") and localiser.check_apart_from(dataset, args.draw_from_labels):
        routed.name = f"{client.name} with a router that draws from the labels"
    return routed
