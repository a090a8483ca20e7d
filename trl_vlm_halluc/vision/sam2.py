"""SAM 2's automatic masks, reduced to the boxes of the salient objects."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from PIL import Image

from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.vision.detector import Thresholds
from trl_vlm_halluc.vision.transformers_detector import TransformersDetector, quiet_transformers

if TYPE_CHECKING:
    from torch import Tensor

MIN_QUALITY = 0.88  # the overlap with the true mask that SAM 2 predicts
MIN_STABILITY = 0.8  # how little a mask changes when its threshold moves by 1 either way
MIN_AREA = 0.005  # of the picture
MAX_BORDER = 0.15  # a mask that lines more of the picture's border is sky, floor or wall
MAX_COVERED = 0.5  # a mask with more of itself under a larger one is a part, or the same object again
_POINTS_AT_ONCE = 16


class Sam2Detector(TransformersDetector):
    """Prompts SAM 2 with a grid of points. Its one class is "object", and the score is salience."""

    thresholds = Thresholds(present=0.0, uncertain=0.0)

    def __init__(self, name: str, image_size: int | None, points_per_side: int) -> None:
        if image_size is not None and (image_size < 32 or image_size % 32):
            raise InputError(f"SAM 2's image size must be a multiple of 32, not {image_size}.")
        super().__init__(name, image_size)
        self.points_per_side = points_per_side

    def _identity(self) -> list[Any]:
        rules = MIN_QUALITY, MIN_STABILITY, MIN_AREA, MAX_BORDER, MAX_COVERED
        return [*super()._identity(), self.points_per_side, rules]

    def _class_names(self) -> dict[int, str]:
        return {0: "object"}

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        import torch
        from transformers import Sam2Config, Sam2ImageProcessor, Sam2Model

        from trl_vlm_halluc.kernels import frozen

        with quiet_transformers():  # the checkpoints also hold the video model, whose weights would be listed
            config = Sam2Config.from_pretrained(self.name, revision=self._commit)
            size = config.prompt_encoder_config.image_size = self.image_size or config.prompt_encoder_config.image_size
            config.vision_config.backbone_feature_sizes = [[size // stride] * 2 for stride in (4, 8, 16)]
            model = Sam2Model.from_pretrained(self.name, config=config, revision=self._commit, dtype=torch.float32)
            processor = Sam2ImageProcessor.from_pretrained(
                self.name, revision=self._commit, size={"height": size, "width": size}
            )
        return frozen(model), processor

    def _predict(self, image: Image.Image) -> Iterable[tuple[int, float, Sequence[float]]]:
        import torch
        from torchvision.ops import masks_to_boxes

        with torch.inference_mode():
            masks = salient_masks(self._masks(image))
        corners = (masks_to_boxes(masks) + torch.tensor([0, 0, 1, 1])) / masks.shape[-1]
        off_centre = ((corners[:, :2] + corners[:, 2:]) / 2 - 0.5).norm(dim=1)
        salience = masks.float().mean((1, 2)).sqrt() * (1 - off_centre)
        corners *= torch.tensor(image.size * 2)
        return [(0, score, box) for score, box in zip(salience.tolist(), corners.tolist(), strict=True)]

    def _masks(self, image: Image.Image) -> Tensor:
        """The sound masks [N, S, S], of the picture stretched to a square. A box needs no finer ones than these."""
        import torch

        model, processor = self._loaded
        pixels = processor(images=image, return_tensors="pt")["pixel_values"].to(model.device)
        embeddings = model.get_image_embeddings(pixels)
        steps = (torch.arange(self.points_per_side) + 0.5) * pixels.shape[-1] / self.points_per_side
        masks = []
        for points in torch.cartesian_prod(steps, steps).to(model.device).split(_POINTS_AT_ONCE):
            output = model(image_embeddings=embeddings, input_points=points[None, :, None])
            logits = output.pred_masks[0].flatten(0, 1)[output.iou_scores.flatten() >= MIN_QUALITY]
            is_stable = (logits > 1).sum((1, 2)) >= MIN_STABILITY * (logits > -1).sum((1, 2))
            masks.append(logits[is_stable] > 0)
        return torch.cat(masks).cpu()


def salient_masks(masks: Tensor) -> Tensor:
    """Whole objects, largest first: no specks, no background, no parts and no repeats."""
    import torch

    areas = masks.float().mean((1, 2))
    # Masks are ragged in the outermost cells, so the border is read just inside them.
    border = torch.cat([masks[:, 1], masks[:, -2], masks[:, :, 1], masks[:, :, -2]], 1).float().mean(1)
    kept, covered = [], masks.new_zeros(masks.shape[1:])
    for index in areas.argsort(descending=True, stable=True).tolist():
        mask = masks[index]
        if areas[index] >= MIN_AREA and border[index] <= MAX_BORDER and covered[mask].float().mean() <= MAX_COVERED:
            kept.append(index)
            covered |= mask
    return masks[kept]
