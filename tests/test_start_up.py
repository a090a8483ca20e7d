"""What a command imports and prints before it works. benchmarks/commands.py has the times."""

import json
import subprocess
import sys

import pytest
import tiny

from trl_vlm_halluc.cli.main import COMMANDS, main

TRAIN = "train --model_name_or_path model --images photos --output_dir run"
HEAVY = {"torch", "transformers", "datasets", "evaluate"}


def run(command, folder=None):
    """The finished process, the modules that it imported, and the rest of its standard error."""
    argv = [sys.executable, "-X", "importtime", "-m", "trl_vlm_halluc", *command.split()]
    done = subprocess.run(argv, capture_output=True, text=True, check=False, cwd=folder)
    lines = done.stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines if line.startswith("import time:")}
    assert "argparse" in imported
    return done, imported, "\n".join(line for line in lines if not line.startswith("import time:"))


@pytest.mark.parametrize("command", ["", *COMMANDS, "router eval"])
@pytest.mark.parametrize(("flag", "status"), [("--help", 0), ("--no_such_flag", 1)])
def test_help_and_an_unknown_flag_import_nothing_heavy(command, flag, status):
    done, imported, _ = run(f"{command} {flag}")
    assert min(done.returncode, 1) == status and not imported & HEAVY


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{TRAIN} --reward_funcs f2", "Unknown reward 'f2'"),
        (f"{TRAIN} --config paper_f2", "paper_f1"),
        ("train --config paper_f1 --output_dir run", "Give --images"),
        ("eval --model_name_or_path model --output_dir out", "Give either --images"),
        ("caption --model_name_or_path model --images absent --output out", "No such file or folder: absent"),
        ("caption --model_name_or_path model --images . --output out --max_new_tokens 0", "must be above 0"),
        ("label --images . --output out --threshold 70", "threshold must be from 0 to 1"),
        ("router collect --images . --output_dir out", "Give --model_name_or_path"),
        ("router train --scores s --output_dir out --folds 1", "folds must be 2 or more"),
        ("router apply --images . --output_dir ../out --visual_prompt cirlce", "Unknown visual prompt 'cirlce'"),
    ],
)
def test_a_mistake_in_the_flags_is_named_before_anything_heavy_is_imported(command, message, tmp_path):
    done, imported, errors = run(command, tmp_path)
    assert done.returncode and message in errors and not imported & HEAVY


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--total_epsiodes 5", "Did you mean --total_episodes?"),
        ("--anotations a.json", "Did you mean --annotations?"),
        ("--total_episodes abc", "invalid int value: 'abc'"),
        ("--temperature 0", "temperature must be above 0"),
        ("--use_cpu maybe", "Truthy value expected"),
        ("--kl_estimator k2", "invalid choice"),
    ],
)
def test_a_mistake_in_the_configs_flags_is_named_before_a_model_or_photo_is_looked_for(flags, message, capsys):
    with pytest.raises(SystemExit, match=r"[12]"):
        sys.exit(main(f"{TRAIN} {flags}".split()))
    assert message in capsys.readouterr().err


def test_train_and_export_import_no_library_that_they_do_not_use_and_print_no_noise(tiny_model_dir, tmp_path):
    (tmp_path / "photos").mkdir()
    tiny.picture(0).save(tmp_path / "photos/a.png")
    (tmp_path / "objects.json").write_text(json.dumps({"a.png": ["dog"]}))
    (tmp_path / "model").symlink_to(tiny_model_dir)
    flags = "--annotations objects.json --max_steps 1 --response_length 4 --disable_tqdm true"
    done, imported, errors = run(f"{TRAIN} {flags}", tmp_path)
    assert (done.returncode, errors) == (0, "")
    assert "peft" in imported and not imported & {"deepspeed", "bitsandbytes"}
    done, _, errors = run("export run --output_dir exported", tmp_path)
    assert (done.stdout, errors) == ("The model is in exported.\n", "")
