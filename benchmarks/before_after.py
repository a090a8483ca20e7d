"""Draw the README's picture: python benchmarks/before_after.py BASE_EVAL TUNED_EVAL IMAGE_ID OUTPUT.png"""

import base64
import io
import re
import sys

from PIL import Image, ImageDraw, ImageFont, ImageOps

from trl_vlm_halluc.evaluation import load_evaluation

PHOTO, COLUMN, GAP, LINE = 280, 360, 20, 19
FONT = ImageFont.load_default(14)


def write(draw, left, photo):
    """Wrap a caption, with true objects on green and invented ones on red. Returns the height that it took."""
    x, y = 0, 2 * LINE
    for word in re.finditer(r"\S+", photo["caption"] + " ..." * (photo["status"] == "token_limit")):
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
sheet = Image.new("RGB", (PHOTO + 2 * COLUMN + 4 * GAP, 900), "white")
draw, bottom = ImageDraw.Draw(sheet), PHOTO + 4 * LINE
for column, (title, folder) in enumerate(zip(("Before", "After"), folders, strict=True)):
    evaluation, left = load_evaluation(folder), PHOTO + 2 * GAP + column * (COLUMN + GAP)
    (photo,) = (photo for photo in evaluation.photos if str(photo["image_id"]) == image_id)
    draw.text((left, 6), title, "black", ImageFont.load_default(20))
    bottom = max(bottom, write(draw, left, photo))
thumbnail = Image.open(io.BytesIO(base64.b64decode(evaluation.thumbnails[photo["digest"]])))
thumbnail = ImageOps.contain(thumbnail, (PHOTO, PHOTO))
sheet.paste(thumbnail, (GAP, 2 * LINE))
draw.text((GAP, thumbnail.height + 2.5 * LINE), f"Labels: {', '.join(photo['objects'])}", "dimgrey", FONT)
sheet.crop((0, 0, sheet.width, bottom)).save(output, optimize=True)
