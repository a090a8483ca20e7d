"""Detectors of transformers that find whatever classes they are asked for: OWL-ViT, OWLv2 and Grounding DINO."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Self

from PIL import Image, ImageOps
lazy import torch
lazy from torch import Tensor
lazy from torchvision.ops import batched_nms

from trl_vlm_halluc.objects import load_vocabulary
from trl_vlm_halluc.vision.detector import SCORE_FLOOR, Thresholds
from trl_vlm_halluc.vision.transformers_detector import TransformersDetector

# OWLv2's processor pads and blurs a photo in floats before it shrinks it, which takes gigabytes for a large one.
_LONGEST_SIDE = 2048
_SAME_OBJECT_IOU = 0.5


class ZeroShotDetector(TransformersDetector):
    """A Hub id or folder for `AutoModelForZeroShotObjectDetection`. It looks for `classes`, or else for COCO's."""

    _auto_classes = "AutoModelForZeroShotObjectDetection", "AutoProcessor"

    def __init__(self, name: str, image_size: int | None = None, classes: Sequence[str] | None = None) -> None:
        super().__init__(name, image_size)
        self._wanted = tuple(classes or load_vocabulary().classes)
        self._origin: ZeroShotDetector | None = None  # the one whose weights it shares
        # Grounding DINO would read a full stop or a question mark as the end of a class.
        self._queries = [re.sub(r"[\s_.?]+", " ", label).strip().lower() for label in self._wanted]

    def looking_for(self, classes: Sequence[str]) -> Self:
        if tuple(classes) == self._wanted:
            return self
        other = type(self)(self.name, self.image_size, classes)
        other._origin = self._origin or self
        return other

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        return self._origin._loaded if self._origin else super()._loaded

    def _identity(self) -> list[Any]:
        return [*super()._identity(), self._wanted]

    def _class_names(self) -> dict[int, str]:
        return dict(enumerate(self._wanted, 1))

    @abstractmethod
    def _propose(self, image: Image.Image) -> tuple[Tensor, Tensor]:
        """Logits [1, boxes, classes], and the boxes [1, boxes, 4] as the model gives them."""

    def _look(self, image: Image.Image) -> tuple[Tensor, Tensor]:
        longest = max(_LONGEST_SIDE, 2 * (self.image_size or 0))
        with torch.inference_mode():
            return self._propose(ImageOps.contain(image, (longest, longest)) if max(image.size) > longest else image)

    def best_scores(self, image: Image.Image) -> list[float]:
        """That of each class's best box. Unlike in `detect`, similar classes do not compete for one."""
        return self._look(image)[0][0].amax(0).sigmoid().tolist()

    def _predict(self, image: Image.Image) -> Iterable[tuple[int, float, Sequence[float]]]:
        logits, boxes = self._look(image)
        # Each box takes its best class. Letting it have several was less precise at the same recall.
        (found,) = self._loaded[1].image_processor.post_process_object_detection(
            SimpleNamespace(logits=logits, pred_boxes=boxes), SCORE_FLOOR, [(image.height, image.width)]
        )
        kept = batched_nms(found["boxes"], found["scores"], found["labels"], _SAME_OBJECT_IOU)
        class_ids = found["labels"] + 1
        return zip(*(column[kept].tolist() for column in (class_ids, found["scores"], found["boxes"])), strict=True)


class OwlDetector(ZeroShotDetector):
    """OWL-ViT and OWLv2. Their forward pass would encode every query again for each photo, so we call its parts."""

    thresholds = Thresholds(present=0.2, uncertain=0.05)

    @cached_property
    def _query_embeddings(self) -> Tensor:
        model, processor = self._loaded
        tokens = processor.tokenizer(
            [f"a photo of a {query}" for query in self._queries],
            padding=True,
            truncation=True,
            max_length=model.config.text_config.max_position_embeddings,
            return_tensors="pt",
        ).to(model.device)
        towers = getattr(model, model.config.model_type)
        return towers.get_text_features(tokens.input_ids, tokens.attention_mask).pooler_output[None]

    def _propose(self, image: Image.Image) -> tuple[Tensor, Tensor]:
        model, processor = self._loaded
        resizing = self._resizing(processor.image_processor)
        pixels = processor.image_processor(image, return_tensors="pt", **resizing).pixel_values.to(model.device)
        grid = model.image_embedder(pixels, interpolate_pos_encoding=bool(resizing))[0]
        patches = grid.flatten(1, 2)
        logits = model.class_predictor(patches, self._query_embeddings)[0]
        return logits, model.box_predictor(patches, grid, interpolate_pos_encoding=bool(resizing))


class GroundingDinoDetector(ZeroShotDetector):
    """It reads the classes as one text, "helmet. safety vest.", and scores each box against each token of it."""

    thresholds = Thresholds(present=0.35, uncertain=0.2)

    def _prompts(self) -> Iterator[dict[int, slice]]:
        """The model silently cuts a long text, so split the classes. Gives each one's tokens in its own text."""
        model, processor = self._loaded
        spans: dict[int, slice] = {}
        start = 1  # after [CLS]
        for index, query in enumerate(self._queries):
            length = len(processor.tokenizer.tokenize(query))
            if spans and start + length + 2 > model.config.max_text_len:  # with its full stop and [SEP]
                yield spans
                spans, start = {}, 1
            spans[index] = slice(start, start + length)
            start += length + 1
        yield spans

    def _propose(self, image: Image.Image) -> tuple[Tensor, Tensor]:
        model, processor = self._loaded
        resizing = self._resizing(processor.image_processor)
        pixels = processor.image_processor(image, return_tensors="pt", **resizing).to(model.device)
        all_logits, all_boxes = [], []
        for spans in self._prompts():
            text = " ".join(f"{self._queries[index]}." for index in spans)
            outputs = model(**pixels, **processor.tokenizer(text, return_tensors="pt").to(model.device))
            logits = outputs.logits.new_full((*outputs.logits.shape[:2], len(self._queries)), -torch.inf)
            for index, span in spans.items():
                # The mean, so that a match with "safety" alone is no "safety vest".
                logits[..., index] = outputs.logits[..., span].sigmoid().mean(-1).logit()
            all_logits.append(logits)
            all_boxes.append(outputs.pred_boxes)
        return torch.cat(all_logits, 1), torch.cat(all_boxes, 1)
