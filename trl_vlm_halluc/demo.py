"""The whole job on a few photos: label, train, and show the captions before and after."""

import itertools
import shutil
from collections.abc import Sequence
from pathlib import Path

from PIL import Image
from rich.console import Console
from rich.table import Table
from rich.text import Text

from trl_vlm_halluc.data import load_images
from trl_vlm_halluc.data.photos import find_photos
from trl_vlm_halluc.errors import import_extra
from trl_vlm_halluc.metrics import chair_scores, match_objects
from trl_vlm_halluc.objects import Vocabulary
from trl_vlm_halluc.ppo import VLMPPOConfig, VLMPPOTrainer, run_folder
from trl_vlm_halluc.prompts import DEFAULT_PROMPT
from trl_vlm_halluc.storage import StrPath, write_text
from trl_vlm_halluc.vision import DEFAULT_DETECTOR

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
MAX_PHOTOS = 8
# Photos that scikit-image ships, with the credit that it gives them.
PHOTOS = {
    "astronaut.png": "NASA, public domain",
    "camera.png": "Lav Varshney, CC0",
    "chelsea.png": "Stefan van der Walt, CC0",
    "coffee.png": "Rachel Michetti, courtesy of Pikolo Espresso Bar, CC0",
    "rocket.png": "SpaceX, public domain",
}
CAVEAT = (
    "These are the photos that the model was trained on, judged by the detector that it was trained against. So few "
    "photos show fit, not generalisation. For that, train on hundreds and evaluate on others."
)
_SCORES = "CHAIRs {chair_s:.0%}, CHAIRi {chair_i:.0%}, recall {recall:.0%}, {length:.0f} words"


def run_demo(
    images: StrPath | None = None,
    output_dir: StrPath | None = None,
    model: StrPath = MODEL,
    detector: StrPath = DEFAULT_DETECTOR,
    total_episodes: int = 256,
) -> Path:
    """Train on scikit-image's photos, or on the first few of `images`. Returns the run's folder."""
    numbered = (Path("demo_output") / f"run-{number}" for number in itertools.count(1))
    folder = Path(output_dir or next(path for path in numbered if not path.exists()))
    run_folder.check_free(folder)
    _copy_photos(images, folder / "demo_photos")

    console = Console(record=True, highlight=False, markup=False)
    dataset = load_images(folder / "demo_photos", detector=detector)
    args = VLMPPOConfig(str(folder), total_episodes=total_episodes, instructions=[DEFAULT_PROMPT], save_strategy="no")
    trainer = VLMPPOTrainer(model, args=args, train_dataset=dataset)

    def captions() -> list[str]:
        return [
            reply.text for reply in trainer.policy.generate(list(dataset["image"]), [DEFAULT_PROMPT] * len(dataset))
        ]

    before = captions()
    trainer.train()
    after = captions()

    table = Table("photo and labels", "before", "after", show_lines=True)
    objects, uncertain = list(dataset["objects"]), list(dataset["uncertain_objects"])
    for image_id, labels, doubted, *pair in zip(dataset["image_id"], objects, uncertain, before, after, strict=True):
        heading = Text(f"{image_id}\n{', '.join(labels) or '(no objects)'}")
        table.add_row(heading, *(_marked(caption, labels, trainer.vocabulary, doubted) for caption in pair))
    scores = (chair_scores(texts, objects, trainer.vocabulary, uncertain) for texts in (before, after))
    table.add_row("all of these", *map(_SCORES.format_map, scores))
    # A few greedy captions are mostly luck. The sampled ones are many, and are what training acts on.
    rollouts = [row for row in trainer.state.log_history if "episode" in row]
    sampled = (_SCORES.format(**row, length=row["completions/words"]) for row in (rollouts[0], rollouts[-1]))
    table.add_row(f"{args.batch_size} sampled captions, in the first and last rollout", *sampled)
    console.print(table, "Objects that the detector did not find are [[marked]] as invented.", CAVEAT, sep="\n")
    if images is None:
        console.print("Photos from scikit-image: " + "; ".join(f"{name}: {credit}" for name, credit in PHOTOS.items()))
    write_text(folder / "demo.html", console.export_html())
    console.print(f"The trained model and this table (demo.html) are in {folder}.")
    return folder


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
