"""The steps of every evaluation: guard the output, choose the photos, ask, set non-answers aside, and save."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import datasets

from trl_vlm_halluc.clients import Client, Reply, forget_replies, load_client
from trl_vlm_halluc.data import ImageId, write_jsonl
from trl_vlm_halluc.errors import listed
from trl_vlm_halluc.evaluation.benchmarks.base import Benchmark
from trl_vlm_halluc.evaluation.captioning import caption_fault
from trl_vlm_halluc.evaluation.overlap import photos_to_score
from trl_vlm_halluc.evaluation.photos import labelled_summaries, photo_files
from trl_vlm_halluc.evaluation.questions import distinct_questions
from trl_vlm_halluc.evaluation.survey import AS_IT_IS, Survey, Views
from trl_vlm_halluc.processes import is_main_process
from trl_vlm_halluc.storage import Output, StrPath, write_text

type Replies = Mapping[tuple[ImageId, str], Mapping[str, Reply]]  # by image id and text, then by view


class Pipeline:
    """One job. `dataset` holds the photos to score, and `notes` gathers what a reader of the scores must know."""

    def __init__(
        self,
        command: str,
        model: Client | StrPath,
        dataset: datasets.Dataset,
        output_dir: StrPath | None,
        *,
        files: Sequence[str],
        inputs: Iterable[object],
        overwrite: bool,
        training_photos: str,
        also_trained_on: Sequence[Mapping[str, Any]] = (),
    ) -> None:
        photos = labelled_summaries(dataset)
        inputs = [model, *inputs, *photo_files(dataset)]
        self.output = Output(output_dir, command, files=files, inputs=inputs, overwrite=overwrite)
        self.client = load_client(model)
        self.digests = {image_id: photo.digest for image_id, photo in photos.items()}
        training = [*self.client.trained_on, *also_trained_on]
        self.dataset, self.trained_on, self.notes = photos_to_score(dataset, photos, training, training_photos)

    def claim(self, settings: Mapping[str, Any], unsaved: Mapping[str, Any]) -> dict[str, Any]:
        """Refuse another job's output. Returns the settings to save, with the model's."""
        settings = {"model": self.client.name, "model_fingerprint": self.client.fingerprint, **settings}
        self.output.claim(settings | {"model": None, **unsaved})  # the name may be another path to the same model
        return settings

    def survey(self, benchmarks: Iterable[Benchmark], max_new_tokens: int, views: Views = AS_IT_IS) -> Survey:
        texts: dict[ImageId, list[str]] = {image_id: [] for image_id in self.dataset["image_id"]}
        for benchmark in benchmarks:
            questions = distinct_questions(benchmark.questions)
            for image_id, own in texts.items():
                own += [benchmark.prompts[image_id]] if image_id in benchmark.prompts else []
                own += questions[image_id]
        return Survey(self.dataset, list(texts.values()), max_new_tokens, views)

    def note_lost_answers(self, benchmarks: Iterable[Benchmark], replies: Replies) -> None:
        asked = {
            (row["image"], row["text"]): None for own in benchmarks for rows in own.questions.values() for row in rows
        }
        if lost := Counter(reply.status for key in asked for reply in replies[key].values() if not reply.answered):
            counts = listed(f"{count} {status}" for status, count in lost.items())
            self.notes.append(f"Questions that got no answer count as wrong: {counts}.")

    def save(self, files: Mapping[str, str | list[dict[str, Any]] | dict[str, Any]]) -> None:
        """Write text, JSON Lines and JSON by name, all or none, and end the job."""
        if self.output.path is not None and is_main_process():
            with self.output.writing() as staged:
                for name, content in files.items():
                    if isinstance(content, list):
                        write_jsonl(staged / name, content)
                    else:
                        text = content if isinstance(content, str) else json.dumps(content, indent=2) + "\n"
                        write_text(staged / name, text)
        forget_replies(self.output)


def split_captions(
    prompts: Mapping[ImageId, str], replies: Replies
) -> tuple[dict[ImageId, Mapping[str, Reply]], dict[ImageId, str]]:
    """The replies of the photos that have a caption in every view, and the fault of each other photo."""
    own = {image_id: replies[image_id, prompt] for image_id, prompt in prompts.items()}
    faults = {key: fault for key in own for reply in own[key].values() if (fault := caption_fault(reply))}
    return {key: views for key, views in own.items() if key not in faults}, faults
