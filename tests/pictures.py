"""A small task for a vision model: name a drawn shape's colour in a made-up code."""

import json
import random

from PIL import Image, ImageDraw

CODES = {"red": "alpha", "green": "bravo", "blue": "charlie"}
QUESTION = "Code?"


def draw(colour, seed):
    chance, image = random.Random(seed), Image.new("RGB", (96, 96), "white")
    left, top = chance.randrange(16), chance.randrange(16)
    box = (left, top, left + chance.randrange(60, 80), top + chance.randrange(60, 80))
    getattr(ImageDraw.Draw(image), chance.choice(["ellipse", "rectangle"]))(box, colour)
    return image


def make_data(folder, each=8, question=QUESTION):
    folder.mkdir()
    rows = []
    for number, colour in enumerate([*CODES] * each):
        draw(colour, number).save(folder / f"{number}.png")
        rows.append(json.dumps({"question": question, "answer": CODES[colour], "image": f"{number}.png"}))
    (folder / "rows.jsonl").write_text("\n".join(rows))
    return folder / "rows.jsonl"
