"""Draw the README's picture: python benchmarks/before_after.py BASE_EVAL TUNED_EVAL IMAGE_ID OUTPUT.png"""

import re
import sys

from PIL import Image, ImageDraw, ImageFont

from trl_vlm_halluc.evaluation import load_evaluation

COLUMN, GAP, LINE = 440, 24, 19
FONT = ImageFont.load_default(14)


def write(draw, left, photo):
    """Wrap a caption, with true objects on green and invented ones on red. Returns the height that it took."""
    x, y = 0, 2 * LINE
    for word in re.finditer(r"\S+", photo["caption"] + " ..."):
        width = FONT.getlength(word[0])
        x, y = (0, y + LINE) if x + width > COLUMN else (x, y)
        for mention in photo["mentions"]:
            if mention["start"] < word.end() and word.start() < mention["end"]:
                colour = "#ffb3b3" if mention["name"] in photo["invented"] else "#b7ebc0"
                draw.rectangle((left + x - 1, y, left + x + width + 1, y + LINE - 2), colour)
        draw.text((left + x, y), word[0], "black", FONT)
        x += width + FONT.getlength(" ")
    return y + 2 * LINE


*folders, image_id, output = sys.argv[1:]
sheet = Image.new("RGB", (2 * COLUMN + 3 * GAP, 900), "white")
draw, bottom = ImageDraw.Draw(sheet), 0
for left, title, folder in zip((GAP, COLUMN + 2 * GAP), ("Before", "After"), folders, strict=True):
    (photo,) = (photo for photo in load_evaluation(folder).photos if str(photo["image_id"]) == image_id)
    draw.text((left, 6), title, "black", ImageFont.load_default(20))
    bottom = max(bottom, write(draw, left, photo))
draw.text((GAP, bottom), f"Labelled in image {image_id}: {', '.join(photo['objects'])}", "dimgrey", FONT)
sheet.crop((0, 0, sheet.width, bottom + 2 * LINE)).save(output)
