"""The pool of visual prompts. Each takes an RGB picture, which it may draw on, and at least one box."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFilter

from trl_vlm_halluc.errors import InputError, import_object, listed
from trl_vlm_halluc.vision import ImageSource, open_image
from trl_vlm_halluc.vision.images import allowing_large_photos

NONE = "none"
COLOUR = (255, 0, 0)


class Box(NamedTuple):
    """Pixels of the upright picture."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def centre(self) -> tuple[float, float]:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    def grown(self, x: float, y: float, picture: Image.Image) -> Box:
        """With a margin on each side, in whole pixels, at least one of them, and all inside the picture."""
        left = min(max(round(self.left - x), 0), picture.width - 1)
        top = min(max(round(self.top - y), 0), picture.height - 1)
        right = min(max(round(self.right + x), left + 1), picture.width)
        bottom = min(max(round(self.bottom + y), top + 1), picture.height)
        return Box(left, top, right, bottom)


VisualPrompt = Callable[[Image.Image, Sequence[Box]], Image.Image]
Pool = dict[str, VisualPrompt]


def _stroke(picture: Image.Image) -> int:
    """Markers scale with the picture, because a model sees it at a size of its own."""
    return max(round(math.sqrt(picture.width * picture.height) / 140), 1)


def _outline(box: Box) -> tuple[float, ...]:
    """Pillow's shapes include their last row and column."""
    return box.left, box.top, box.right - 1, box.bottom - 1


def none(picture: Image.Image, boxes: Sequence[Box]) -> Image.Image:
    return picture


def bounding_box(picture: Image.Image, boxes: Sequence[Box]) -> Image.Image:
    draw, stroke = ImageDraw.Draw(picture), _stroke(picture)
    for box in boxes:
        draw.rectangle(_outline(box.grown(stroke, stroke, picture)), outline=COLOUR, width=stroke)
    return picture


def circle(picture: Image.Image, boxes: Sequence[Box]) -> Image.Image:
    draw, stroke = ImageDraw.Draw(picture), _stroke(picture)
    for box in boxes:
        around = box.grown((box.right - box.left) / 10 + stroke, (box.bottom - box.top) / 10 + stroke, picture)
        draw.ellipse(_outline(around), outline=COLOUR, width=stroke)
    return picture


def arrow(picture: Image.Image, boxes: Sequence[Box]) -> Image.Image:
    draw, stroke = ImageDraw.Draw(picture), _stroke(picture)
    for box in boxes:
        x, y = box.centre
        # It comes diagonally from the side with more room, and stops short of the centre, which it would hide.
        dx, dy = (1 if x < picture.width / 2 else -1), (1 if y < picture.height / 2 else -1)
        x, y = x + dx * (box.right - box.left) / 6, y + dy * (box.bottom - box.top) / 6
        head = 5 * stroke
        draw.line([(x + dx * head / 3, y + dy * head / 3), (x + 3 * dx * head, y + 3 * dy * head)], COLOUR, stroke)
        draw.polygon([(x, y), (x + dx * head, y + dy * head / 3), (x + dx * head / 3, y + dy * head)], COLOUR)
    return picture


def center_point(picture: Image.Image, boxes: Sequence[Box]) -> Image.Image:
    draw = ImageDraw.Draw(picture)
    for box in boxes:
        draw.circle(box.centre, 2 * _stroke(picture), COLOUR)
    return picture


def reverse_blur(picture: Image.Image, boxes: Sequence[Box]) -> Image.Image:
    blurred = picture.filter(ImageFilter.GaussianBlur(2 * _stroke(picture)))
    for box in boxes:
        left, top, right, bottom = map(int, box)
        blurred.paste(picture.crop((left, top, right, bottom)), (left, top))
    return blurred


def crop(picture: Image.Image, boxes: Sequence[Box]) -> Image.Image:
    """All the objects with a margin, and about a quarter of each side at least, so that a speck keeps some context."""
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    union, stroke = Box(min(lefts), min(tops), max(rights), max(bottoms)), _stroke(picture)
    x = max((picture.width / 4 - (union.right - union.left)) / 2, 2 * stroke)
    y = max((picture.height / 4 - (union.bottom - union.top)) / 2, 2 * stroke)
    return picture.crop(union.grown(x, y, picture))


VISUAL_PROMPTS: Pool = {
    draw.__name__: draw for draw in (none, bounding_box, circle, arrow, center_point, reverse_blur, crop)
}
PoolSource = Iterable[str | VisualPrompt] | Mapping[str, VisualPrompt] | None


def load_pool(prompts: PoolSource = None) -> Pool:
    """From built-in names, functions, paths such as `module.function`, or a dict by name. `none` always comes first."""
    if prompts is None:
        return dict(VISUAL_PROMPTS)
    pool: Pool = dict(prompts.items() if isinstance(prompts, Mapping) else map(named_prompt, prompts))
    if taken := [name for name, draw in pool.items() if VISUAL_PROMPTS.get(name, draw) is not draw]:
        raise InputError(f"A built-in visual prompt is already called {listed(taken)}. Rename yours.")
    return {NONE: none, **pool}


def named_prompt(prompt: str | VisualPrompt) -> tuple[str, VisualPrompt]:
    if not isinstance(prompt, str):
        if not getattr(prompt, "__name__", "").isidentifier():
            raise InputError(f"The visual prompt {prompt} has no name. Give the prompts as a dict by name.")
        return prompt.__name__, prompt
    if prompt in VISUAL_PROMPTS:
        return prompt, VISUAL_PROMPTS[prompt]
    return prompt.rpartition(".")[2], import_object(prompt, "visual prompt", VISUAL_PROMPTS)


@allowing_large_photos
def mark(
    image: ImageSource, prompt: str | VisualPrompt, boxes: Iterable[Sequence[float]], max_side: int | None = None
) -> Image.Image:
    """A copy of the upright picture with a visual prompt on the boxes (left, top, right, bottom), if there are any.

    With `max_side`, a larger picture is reduced first.
    """
    draw = named_prompt(prompt)[1] if isinstance(prompt, str) else prompt
    picture = open_image(image).copy()
    picture.info.clear()  # the photo's place and camera stay out of what is saved or sent
    width, height = picture.size
    if max_side:
        picture.thumbnail((max_side, max_side))
    x, y = picture.width / width, picture.height / height
    visible = [
        Box(left * x, top * y, right * x, bottom * y).grown(0, 0, picture)
        for left, top, right, bottom in boxes
        if right >= 0 and bottom >= 0 and left <= width and top <= height
    ]
    return draw(picture, visible) if visible else picture
