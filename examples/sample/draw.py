"""Draw the sample dataset: `python examples/sample/draw.py` rewrites the files beside it."""

from pathlib import Path

import xmltodict
from PIL import Image, ImageDraw

WIDTH, HEIGHT, HORIZON = 480, 320, 190
OVERSAMPLING = 3  # for smooth edges
DARK, WHITE, GLASS, RED, YELLOW = "#33404d", "#fdfdf8", "#cfe9f5", "#d9594c", "#f2c14e"

# A figure is a list of (shape, colour, points), with points in percent of the figure's box.
WHEELS = [("ellipse", DARK, [13, 66, 29, 100]), ("ellipse", DARK, [71, 66, 87, 100])]
FIGURES = {
    "car": [
        ("polygon", RED, [18, 40, 31, 0, 66, 0, 82, 40]),
        ("polygon", GLASS, [26, 38, 34, 9, 63, 9, 74, 38]),
        ("polygon", RED, [0, 44, 18, 38, 82, 38, 100, 50, 100, 84, 0, 84]),
        *WHEELS,
    ],
    "bus": [
        ("polygon", YELLOW, [0, 0, 95, 0, 100, 40, 100, 84, 0, 84]),
        *[("rectangle", GLASS, [x, 12, x + 14, 42]) for x in range(5, 80, 18)],
        *WHEELS,
    ],
    "boat": [
        ("polygon", WHITE, [52, 0, 52, 74, 8, 74]),
        ("polygon", YELLOW, [56, 12, 90, 74, 56, 74]),
        ("polygon", RED, [0, 79, 100, 79, 84, 100, 14, 100]),
    ],
    "person": [
        ("ellipse", "#c68c63", [24, 0, 76, 19]),
        ("polygon", "#7a5ea8", [14, 20, 86, 20, 100, 58, 0, 58]),
        ("polygon", DARK, [18, 58, 82, 58, 82, 100, 58, 100, 50, 68, 42, 100, 18, 100]),
    ],
    "sheep": [
        *[("rectangle", DARK, [x, 60, x + 7, 100]) for x in (18, 58)],
        ("ellipse", WHITE, [0, 8, 84, 78]),
        ("ellipse", DARK, [72, 0, 100, 36]),
    ],
    "bird": [("polygon", DARK, [0, 10, 28, 0, 50, 55, 72, 0, 100, 10, 74, 34, 50, 100, 26, 34])],
}

# A scene is the colour of its ground and its objects, as (class, x1, y1, x2, y2).
SCENES = {
    "harbour": ("#7fc4d6", [("boat", 60, 90, 210, 270), ("boat", 330, 150, 390, 220),
                            ("bird", 260, 50, 290, 64), ("bird", 306, 78, 328, 88)]),
    "meadow": ("#a9cf8a", [("sheep", 50, 210, 160, 290), ("sheep", 210, 195, 270, 238),
                           ("sheep", 286, 186, 304, 199), ("person", 360, 150, 412, 290)]),
    "stop": ("#b9bec4", [("bus", 40, 130, 310, 260), ("person", 350, 170, 386, 270),
                         ("person", 400, 200, 426, 270)]),
    "street": ("#b9bec4", [("car", 44, 196, 234, 280), ("person", 350, 150, 398, 280),
                           ("bird", 236, 62, 266, 76)]),
}  # fmt: skip
SPLITS = {"train": ["harbour", "meadow", "street"], "val": ["stop"]}
DIFFICULT_UNDER = 20  # pixels of width


def paint(ground, objects):
    image = Image.new("RGB", (WIDTH * OVERSAMPLING, HEIGHT * OVERSAMPLING), "#e3f1f8")
    pen = ImageDraw.Draw(image)

    def place(figure, x1, y1, x2, y2):
        for shape, colour, percents in figure:
            points = [
                (
                    (x1 + (x2 - x1) * x / 100) * OVERSAMPLING,
                    (y1 + (y2 - y1) * y / 100) * OVERSAMPLING,
                )
                for x, y in zip(percents[::2], percents[1::2], strict=True)
            ]
            getattr(pen, shape)(points, fill=colour)

    landscape = [
        ("ellipse", "#fbe7a1", [82, 8, 92, 23]),
        ("ellipse", WHITE, [8, 15, 16, 24]),
        ("ellipse", WHITE, [12, 9, 23, 24]),
        ("ellipse", WHITE, [19, 13, 28, 24]),
        ("rectangle", WHITE, [12, 20, 24, 24]),
        ("ellipse", "#cfe3c4", [-20, 44, 55, 100]),
        ("ellipse", "#bfd9b2", [35, 49, 125, 100]),
        ("rectangle", ground, [0, 100 * HORIZON / HEIGHT, 100, 100]),
    ]
    place(landscape, 0, 0, WIDTH, HEIGHT)
    for name, *box in objects:
        place(FIGURES[name], *box)
    return image.reduce(OVERSAMPLING)


def annotate(scene, objects):
    elements = [
        {
            "name": name,
            "difficult": int(x2 - x1 < DIFFICULT_UNDER),
            # VOC counts pixels from 1.
            "bndbox": {"xmin": x1 + 1, "ymin": y1 + 1, "xmax": x2 + 1, "ymax": y2 + 1},
        }
        for name, x1, y1, x2, y2 in objects
    ]
    size = {"width": WIDTH, "height": HEIGHT, "depth": 3}
    annotation = {"filename": f"{scene}.jpg", "size": size, "object": elements}
    return xmltodict.unparse({"annotation": annotation}, pretty=True, indent="  ") + "\n"


def main():
    root = Path(__file__).parent
    for folder in ("Annotations", "JPEGImages", "ImageSets/Main"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    for scene, (ground, objects) in SCENES.items():
        paint(ground, objects).save(root / f"JPEGImages/{scene}.jpg", quality=92, subsampling=0)
        (root / f"Annotations/{scene}.xml").write_text(annotate(scene, objects))
    for split, scenes in SPLITS.items():
        (root / f"ImageSets/Main/{split}.txt").write_text("\n".join(scenes) + "\n")


if __name__ == "__main__":
    main()
