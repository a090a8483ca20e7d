"""Install from a wheel and from a git URL, each into a clean environment outside the checkout, and use each.

    python .ci/check_install.py [--link] [--full]

Run it in the development environment. Without --link, pip installs the newest dependencies twice, which takes minutes
and about 6 GB at a time.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
import venv
import zipfile
from collections.abc import Iterable
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from PIL import Image
from skimage import data as pictures

from trl_vlm_halluc.claims.grammar.parsing import load_pipeline

ROOT = Path(__file__).resolve().parents[1]
ROUTER = ROOT / "examples/routers/smolvlm-256m"
PHOTOS = {"chelsea.png": ["cat"], "coffee.png": ["cup", "spoon"]}


def run(*command: object, cwd: Path, check: bool = True) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in command]
    print("$", shlex.join(words), flush=True)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(words, cwd=cwd, env=environment, capture_output=True, text=True, check=False)
    if check and done.returncode:
        sys.exit(done.stdout + done.stderr)
    return done


def build(scratch: Path) -> dict[str, str]:
    """What to give pip. Both hold the files that git does not ignore, committed or not."""
    repository, clone = scratch / "repository.git", scratch / "clone"
    run("git", "init", "--bare", repository, cwd=scratch)
    git = ["git", "--git-dir", repository, "--work-tree", ROOT, "-c", "user.name=check", "-c", "user.email="]
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, "commit", "--no-gpg-sign", "--message", "The working tree", cwd=ROOT)
    run("git", "clone", repository, clone, cwd=scratch)
    expected = {path.relative_to(clone).as_posix() for path in clone.glob("trl_vlm_halluc/**/*") if path.is_file()}
    expected |= {
        f"trl_vlm_halluc/shipped_{path.relative_to(clone).as_posix()}" for path in clone.glob("recipes/**/*.yaml")
    }
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", clone, cwd=scratch)
    (wheel,) = scratch.glob("*.whl")
    if missing := expected - set(zipfile.ZipFile(wheel).namelist()):
        sys.exit(f"The wheel lacks {sorted(missing)}.")
    return {"wheel": str(wheel), "git": f"git+{repository.as_uri()}"}


def link(requirements: Iterable[str], environment: Path) -> None:
    """Hard-link this environment's copies of the requirements, and of what they need, and nothing else."""
    site = Path(sysconfig.get_path("purelib", "venv", {"base": str(environment)}))
    pending, seen = [Requirement(line) for line in requirements], set()
    while pending:
        wanted = pending.pop()
        if (key := (canonicalize_name(wanted.name), frozenset(wanted.extras))) in seen:
            continue
        seen.add(key)
        installed = distribution(wanted.name)
        for needed in map(Requirement, installed.requires or ()):
            if not needed.marker or any(needed.marker.evaluate({"extra": extra}) for extra in wanted.extras or [""]):
                pending.append(needed)
        for file in installed.files or ():
            if ".." not in file.parts and Path(file.locate()).exists() and not (target := site / file).exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                try:
                    target.hardlink_to(file.locate())
                except OSError:  # another file system
                    shutil.copy2(file.locate(), target)


def check(source: str, folder: Path, model: str, args: argparse.Namespace) -> None:
    environment = folder / "environment"
    python, command = environment / "bin/python", environment / "bin/trl-vlm-halluc"
    venv.create(environment, symlinks=True)

    def install(*requirements: str) -> None:
        run(sys.executable, "-m", "pip", "--python", python, "install", *requirements, cwd=folder)

    if args.link:
        link(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"], environment)
    install(source)

    (folder / "photos").mkdir()
    for name in PHOTOS:
        Image.fromarray(getattr(pictures, Path(name).stem)()).save(folder / "photos" / name)
    (folder / "labels.json").write_text(json.dumps(PHOTOS))
    data = ["--images", "photos", "--annotations", "labels.json", "--model_name_or_path", model]
    short = ["--max_steps", 1, "--response_length", 8]
    run(command, "train", "--config", "speed_workload", *data, *short, "--output_dir", "run", cwd=folder)
    run(command, "eval", *data, "--max_new_tokens", 8, "--no_check", "--output_dir", "eval", cwd=folder)
    (folder / "captions.json").write_text(json.dumps(dict.fromkeys(PHOTOS, "A red cup.")))
    parser = str(load_pipeline().path)
    judges = ["--verifier", model, "--extractor", parser]
    outputs = ["--output", "checked.csv", "--report", "checked.html"]
    run(command, "check", "captions.json", "--images", "photos", *judges, *outputs, cwd=folder)
    written = ["run/policy.safetensors", "checked.html", "eval/report.html", "demo/demo.html"]
    if not args.no_router:
        run(command, "router", "apply", "--router", ROUTER, "--images", "photos", "--output_dir", "marked", cwd=folder)
        written.append("marked/choices.jsonl")

    # The demo lacks its extra. Do what its message says.
    (message,) = run(command, "demo", "--output_dir", "demo", cwd=folder, check=False).stderr.splitlines()
    packages = shlex.split(message.partition("pip install")[2])
    if args.link:
        link(packages, environment)
    install(*packages)
    if args.full:
        run(command, "demo", "--output_dir", "demo", cwd=folder)
    else:
        demo = "from trl_vlm_halluc import demo, verifiers; assert (demo.ADAPTER / 'policy.safetensors').is_file(); "
        demo += f"demo.run_demo(None, 'demo', {model!r}, 'run', verifiers.Checker({model!r}, {parser!r}))"
        run(python, "-c", demo, cwd=folder)

    if missing := [name for name in written if not (folder / name).is_file()]:
        sys.exit(f"The commands did not write {missing}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--link", action="store_true", help="Take the declared dependencies from this environment.")
    parser.add_argument("--full", action="store_true", help="Run the real demo, not one with a tiny random model.")
    parser.add_argument("--no_router", action="store_true", help="Leave out `router apply` and its downloads.")
    args = parser.parse_args()

    sys.path.append(str(ROOT / "tests"))
    import tiny

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ["TRL_VLM_HALLUC_CACHE"] = str(scratch / "cache")
        sources, model = build(scratch), tiny.save(tiny.smolvlm, scratch / "model")
        for kind, source in sources.items():
            check(source, scratch / kind, model, args)
            shutil.rmtree(scratch / kind)
            print(f"The {kind} install works.")


if __name__ == "__main__":
    main()
