"""The three jobs on a few photos: check a caption, set a trained model beside its base, and train a little."""

import itertools
import shutil
from collections.abc import Sequence
from pathlib import Path

from datasets import Dataset
from PIL import Image
from rich.console import Console
from rich.table import Table
from rich.text import Text

from trl_vlm_halluc.claims import CheckedCaption, Verdict
from trl_vlm_halluc.data import load_images
from trl_vlm_halluc.data.photos import find_photos
from trl_vlm_halluc.errors import import_extra
from trl_vlm_halluc.evaluation import caption_images
from trl_vlm_halluc.metrics import chair_scores, match_objects
from trl_vlm_halluc.objects import Vocabulary, load_vocabulary
from trl_vlm_halluc.ppo import VLMPPOConfig, VLMPPOTrainer, run_folder
from trl_vlm_halluc.storage import StrPath, write_text
from trl_vlm_halluc.verifiers import Caption, Checker

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
MAX_PHOTOS = 8
# setup.py puts this adapter inside a wheel. An editable install reads it where it is.
_IN_WHEEL = Path(__file__).with_name("shipped_adapter")
ADAPTER = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parents[1] / "examples/adapters/smolvlm-256m-human-free"
# Photos that scikit-image ships, with the credit that it gives them.
PHOTOS = {
    "astronaut.png": "NASA, public domain",
    "camera.png": "Lav Varshney, CC0",
    "chelsea.png": "Stefan van der Walt, CC0",
    "coffee.png": "Rachel Michetti, courtesy of Pikolo Espresso Bar, CC0",
    "rocket.png": "SpaceX, public domain",
}
CAVEAT = (
    "Objects that a detector did not find are [[marked]] as invented. The adapter never saw these photos, but so few "
    "are mostly luck: docs/results.md has its figures on 250."
)
_SCORES = "CHAIRs {chair_s:.0%}, CHAIRi {chair_i:.0%}, recall {recall:.0%}, {length:.0f} words"


def run_demo(
    images: StrPath | None = None,
    output_dir: StrPath | None = None,
    model: StrPath = MODEL,
    adapter: StrPath = ADAPTER,
    checker: Checker | None = None,
) -> Path:
    """Use scikit-image's photos, or the first few of `images`. Returns the folder of the run and of demo.html."""
    numbered = (Path("demo_output") / f"run-{number}" for number in itertools.count(1))
    folder = Path(output_dir or next(path for path in numbered if not path.exists()))
    run_folder.check_free(folder)
    _copy_photos(images, folder / "demo_photos")
    console = Console(record=True, highlight=False, markup=False)
    dataset = load_images(folder / "demo_photos")

    before = caption_images(model, dataset)
    first = dataset[0]
    (checked,) = (checker or Checker()).check([Caption(before[first["image_id"]], first["image"], first["image_id"])])
    console.rule(Text(f"1. check, on the base model's caption of {checked.image_id}"))
    console.print(_check_table(checked))

    after = caption_images(adapter, dataset)
    console.rule("2. The base model beside the shipped adapter")
    console.print(_comparison(dataset, list(before.values()), list(after.values())), CAVEAT, sep="\n")

    args = VLMPPOConfig(str(folder), max_steps=2, num_mini_batches=2, save_strategy="no", num_sample_generations=0)
    trainer = VLMPPOTrainer(model, args=args, train_dataset=dataset)
    trainer.train()
    console.rule("3. train")
    console.print(
        f"It took {args.max_steps} steps on {args.batch_size} sampled captions. A real run samples thousands."
    )
    if images is None:
        console.print("Photos from scikit-image: " + "; ".join(f"{name}: {credit}" for name, credit in PHOTOS.items()))
    write_text(folder / "demo.html", console.export_html())
    console.print(f"That run and these tables (demo.html) are in {folder}.")
    return folder


def _check_table(checked: CheckedCaption) -> Table:
    false = (f"{claim.statement} ({p_false:.2f})" for claim, p_false, _ in checked.distinct(Verdict.FALSE))
    table = Table("caption", "probably false", "fixed")
    table.add_row(*map(Text, (checked.caption, "\n".join(false) or "nothing", checked.fixed)))
    return table


def _comparison(dataset: Dataset, before: Sequence[str], after: Sequence[str]) -> Table:
    table, vocabulary = Table("photo and labels", "base", "trained", show_lines=True), load_vocabulary()
    objects, uncertain = list(dataset["objects"]), list(dataset["uncertain_objects"])
    for image_id, labels, doubted, *pair in zip(dataset["image_id"], objects, uncertain, before, after, strict=True):
        heading = Text(f"{image_id}\n{', '.join(labels) or '(no objects)'}")
        table.add_row(heading, *(_marked(caption, labels, vocabulary, doubted) for caption in pair))
    scores = (chair_scores(texts, objects, vocabulary, uncertain) for texts in (before, after))
    table.add_row("all of these", *map(_SCORES.format_map, scores))
    return table


def _copy_photos(images: StrPath | None, folder: Path) -> None:
    if images is None:
        shipped = import_extra("skimage.data", "demo")
        folder.mkdir(parents=True, exist_ok=True)
        for name in PHOTOS:
            Image.fromarray(getattr(shipped, Path(name).stem)()).save(folder / name)
        return
    for name, path in itertools.islice(find_photos(images).items(), MAX_PHOTOS):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / name)


def _marked(caption: str, objects: Sequence[str], vocabulary: Vocabulary, doubted: Sequence[str]) -> Text:
    """Brackets as well as colour, so that the marks survive a log file."""
    match, text, position = match_objects(caption, objects, vocabulary, doubted), Text(), 0
    for name, start, end in match.mentions:
        text.append(caption[position:start])
        if name in match.invented:
            text.append(f"[[{caption[start:end]}]]", "bold red")
        else:
            text.append(caption[start:end], "green" if name in match.true else "")
        position = end
    text.append(caption[position:])
    return text.append(f"\nMissed: {', '.join(sorted(match.missed))}", "yellow") if match.missed else text
