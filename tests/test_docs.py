"""Runs the `python`, `bash` and `sh` blocks of the README and the docs. CONTRIBUTING.md says how to write one."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from string import Template
from unittest.mock import create_autospec

import pytest
import tiny
from api_model import plausible_reply
from api_server import serve
from PIL import Image
from skimage import data
from small_amber import ANSWERS, CAPTIONS, write_amber
from training import make_trainer

from trl_vlm_halluc import VLMPPOConfig, VLMPPOTrainer
from trl_vlm_halluc.cli.main import main
from trl_vlm_halluc.data import write_jsonl
from trl_vlm_halluc.metrics import quality

ROOT = Path(__file__).parents[1]
PAGES = [
    path.relative_to(ROOT).as_posix()
    for pattern in ("*.md", "docs/*.md", "examples/**/*.md", "trl_vlm_halluc/**/*.md")
    for path in sorted(ROOT.glob(pattern))
]
BLOCK = re.compile(r"^( *<!-- not run: .+ -->\n+)? *```(python|bash|sh)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
# scikit-image's photos with labels, true or not. Their ids are 1 to 6, in this order.
PHOTOS = {
    "photos": {"chelsea": ["cat"], "coffee": ["cup", "spoon"], "astronaut": ["person"]},
    "other_photos": {"camera": ["person"], "rocket": ["cat"], "coins": ["cup"]},
}


def blocks(text):
    """The language and the code of each block that has no mark."""
    return [(language, textwrap.dedent(code)) for mark, language, code in BLOCK.findall(text) if not mark]


@pytest.fixture(scope="module")
def readers_files(tmp_path_factory, tiny_model_dir):
    """The files that the pages take for granted, by the names that they use. Each page gets a copy."""
    folder, cache = tmp_path_factory.mktemp("reader"), tmp_path_factory.mktemp("docs_cache")
    images, boxes, objects, classes = [], [], {}, ["cat", "cup", "person", "spoon"]
    for subfolder, photos in PHOTOS.items():
        (folder / subfolder).mkdir()
        for number, (photo, names) in enumerate(photos.items(), len(images) + 1):
            size, name, objects[number] = 200, f"COCO_val2014_{number:012}.jpg", names
            Image.fromarray(getattr(data, photo)()).resize((size, size)).save(folder / subfolder / name)
            images.append({"id": number, "file_name": name, "width": size, "height": size})
            boxes += [{"image_id": number, "category_id": classes.index(n), "bbox": [9, 9, 99, 99]} for n in names]
    shutil.copytree(folder / "photos", folder / "val2014")
    (folder / "many_photos").mkdir()
    for number in range(12):  # a router needs ten
        photo = Image.fromarray(getattr(data, list(PHOTOS["photos"])[number % 3])())
        photo.resize((200 + number, 200)).save(folder / f"many_photos/photo_{number}.jpg")
    shutil.copyfile(folder / "photos" / images[0]["file_name"], folder / "photo.jpg")

    categories = [{"id": index, "name": name} for index, name in enumerate(classes)]
    references = [{"image_id": box["image_id"], "caption": f"A {classes[box['category_id']]}."} for box in boxes]
    for names, content in {
        "instances.json instances_val2014.json": {"images": images, "annotations": boxes, "categories": categories},
        "captions.json captions_val2014.json": {"images": images, "annotations": references},
        "objects.json": [{"image_id": key, "objects": [{"names": [n]} for n in objects[key]]} for key in objects],
    }.items():
        for name in names.split():
            (folder / name).write_text(json.dumps(content))
    for name in ("captions.jsonl", "base.jsonl", "tuned.jsonl"):
        write_jsonl(folder / name, [{"image_id": number, "caption": "A cat by a cup."} for number in (1, 2, 3)])
    question = {"question_id": 1, "image": images[0]["file_name"], "text": "Is there a cat in the image?"}
    write_jsonl(folder / "popular.jsonl", [{**question, "label": "yes"}])
    write_jsonl(folder / "answers.jsonl", [{"question_id": 1, "text": "Yes."}])
    write_amber(folder / "AMBER")
    write_jsonl(folder / "responses.jsonl", [{"id": k, "response": text} for k, text in (CAPTIONS | ANSWERS).items()])
    (folder / "amber_photos").mkdir()
    for number in CAPTIONS:
        shutil.copyfile(folder / "photos" / images[number]["file_name"], folder / f"amber_photos/AMBER_{number}.jpg")

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRL_VLM_HALLUC_CACHE", str(cache))
        pictures = tiny.dataset(2).remove_columns("image_id").add_column("image_id", ["a", "b"])
        make_trainer(tiny_model_dir, folder / "run", dataset=pictures, max_steps=2, num_virtual_tokens=2).train()
    for name in ("examples", "recipes"):
        (folder / name).symlink_to(ROOT / name)
    return folder, cache


@pytest.fixture
def run_page(readers_files, tiny_model_dir, tmp_path, monkeypatch):
    folder, cache = readers_files
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "page", symlinks=True))
    monkeypatch.setenv("TRL_VLM_HALLUC_CACHE", str(cache))  # so that each photo is detected once
    # One rollout a run, no upload, and the BERTScore model that the other tests use.
    monkeypatch.setattr(VLMPPOConfig, "total_steps", lambda args, photos: args.steps_per_rollout)
    monkeypatch.setattr(VLMPPOTrainer, "push_to_hub", create_autospec(VLMPPOTrainer.push_to_hub))
    encoder = quality._encoder
    monkeypatch.setattr(quality, "_encoder", lambda name: encoder(name.replace("roberta-large", "roberta-base")))

    def shipped_adapter(match):
        assert (ROOT / match[0]).is_dir(), match[0]
        return str(folder / "run")

    with serve(monkeypatch) as server:
        server.respond = plausible_reply
        stand_ins = {
            r"HuggingFaceTB/SmolVLM-\w+-Instruct": tiny_model_dir,
            r"examples/adapters/[\w-]+(?![\w/-])": shipped_adapter,
            r"(base_url[ =]+[\"']?)https?://[^\s\"']+": rf"\g<1>{server.url}/v1",
        }

        def run(text):
            names, variables = {"__name__": "__main__"}, {}
            for language, code in blocks(text):
                for pattern, stand_in in stand_ins.items():
                    code = re.sub(pattern, stand_in, code)
                if re.search(r'--output_dir run\s|VLMPPOConfig\(\s*"run"', code) and "resume_from" not in code:
                    shutil.rmtree("run")
                if language == "python":
                    exec(code, names)
                else:
                    for line in code.replace("\\\n", " ").splitlines():
                        run_line(line, variables)

        yield run


def run_line(line, variables):
    words = shlex.split(Template(line).safe_substitute(variables), comments=True)
    match words:
        case [] | ["pip" | "make" | ".ci/run", *_]:  # CI itself installs and makes
            pass
        case [assignment] if re.fullmatch(r"\w+=.*", assignment):
            variables.update([assignment.split("=", 1)])
        case ["trl-vlm-halluc", *arguments] | ["python", "-m", "trl_vlm_halluc", *arguments]:
            if arguments[0] == "label":  # this reader has no labels yet
                Path(arguments[arguments.index("--output") + 1]).unlink(missing_ok=True)
            assert main(arguments) == 0, line
        case ["accelerate", "launch", "--config_file", config, *_]:  # tests/distributed runs several processes
            assert Path(config).is_file(), line
            assert main(words[words.index("trl_vlm_halluc") + 1 :]) == 0, line
        case ["python", script, *arguments] if script.startswith(("benchmarks/", ".ci/")):  # too long to run
            source = (ROOT / script).read_text()
            assert all(f'"{word}"' in source for word in arguments if word.startswith("--")), line
        case _:
            path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
            subprocess.run(["bash", "-ec", line], env={**os.environ, **variables, "PATH": path}, check=True)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks((ROOT / page).read_text(encoding="utf-8"))])
def test_the_code_on_a_page_runs(run_page, page):
    run_page((ROOT / page).read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    "block",
    [
        "```python\nfrom trl_vlm_halluc import load_pictures\n```",
        "```bash\ntrl-vlm-halluc score chair captions.jsonl \\\n    --annotations absent.json\n```",
        "```sh\npython benchmarks/scoring.py --no_such_flag\n```",
        "  ```bash\n  trl-vlm-haluc demo\n  ```",
    ],
)
def test_a_mistake_on_a_page_is_found_unless_its_block_is_marked(run_page, block):
    with pytest.raises((ImportError, AssertionError, subprocess.CalledProcessError)):
        run_page(block)
    run_page(f"<!-- not run: it is wrong -->\n{block}")


@pytest.mark.parametrize("page", PAGES)
def test_links_within_the_repository_lead_somewhere(page):
    prose = BLOCK.sub("", (ROOT / page).read_text(encoding="utf-8"))
    for target, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], target
