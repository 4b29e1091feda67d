"""The same small data set in every format. Images are 200 × 100; boxes are class, x, y, w, h."""

import json
import zlib

import cv2
import numpy as np

from helpers import write

OBJECTS = [("boat", 10, 20, 30, 40), ("no", 100, 50, 20, 10), ("boat", 150, 5, 24, 30)]


def write_picture(path):
    """Grey around the first box. The rest is drawn by the file's name, since splits must not share an image."""
    image = np.full((100, 200, 3), 90, np.uint8)
    blocks = np.random.default_rng(zlib.crc32(path.name.encode())).integers(256, size=(10, 15, 1))
    image[:, 50:] = blocks.repeat(10, 0).repeat(10, 1)
    return write(path, cv2.imencode(path.suffix, image)[1].tobytes())


def names(split, count):
    return [f"{split}{index:02d}" for index in range(count)]


def coco_file(images, classes=("boat", "no"), first_id=1, objects=OBJECTS):
    annotations = [
        dict(image_id=first_id + image, category_id=classes.index(name) + first_id, bbox=box, iscrowd=0)
        for image in range(len(images))
        for name, *box in objects
    ]
    return dict(
        images=[
            dict(id=first_id + i, file_name=f"{name}.jpg", width=200, height=100) for i, name in enumerate(images)
        ],
        annotations=[dict(entry, id=first_id + i) for i, entry in enumerate(annotations)],
        categories=[dict(id=first_id + i, name=name) for i, name in enumerate(classes)],
    )


def coco(root, splits, label="annotations/instances_{}2017.json", folder="{}2017", objects=OBJECTS):
    for order, (split, count) in enumerate(splits.items()):
        classes = sorted({name for name, *_ in objects}, reverse=order > 0)  # later splits list them backwards
        write(root / label.format(split), json.dumps(coco_file(names(split, count), classes, order, objects)))
        for name in names(split, count):
            write_picture(root / folder.format(split) / f"{name}.jpg")
    return root


def voc_file(objects=OBJECTS, size=(200, 100), extra=""):
    items = "".join(
        f"<object><name>{name}</name>{extra}<bndbox><xmin>{x}</xmin><ymin>{y}</ymin><xmax>{x + w}</xmax>"
        f"<ymax>{y + h}</ymax></bndbox></object>\n"
        for name, x, y, w, h in objects
    )
    head = f"<filename>image\\other.jpg</filename><size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation>\n{head}\n{items}</annotation>\n"


def voc(root, splits, objects=OBJECTS):
    for split, count in splits.items():
        if split != "all":
            write(root / f"ImageSets/Main/{split}.txt", "\r\n".join(names(split, count)) + "\r\n\r\n")
        for name in names(split, count):
            write_picture(root / f"JPEGImages/{name}.jpg")
            write(root / f"Annotations/{name}.xml", voc_file(objects))
    return root


def yolo(root, splits, folder="{kind}/{split}", prefix=""):
    entries = "".join(f"{split}: {prefix}{folder.format(kind='images', split=split)}\n" for split in splits)
    write(root / "data.yaml", f"path: /on/another/machine\n{entries}test:\nnames:\n  0: boat\n  1: no\n")
    rows = (
        f"{int(n == 'no')} {(x + w / 2) / 200} {(y + h / 2) / 100} {w / 200} {h / 100}\n"
        for n, x, y, w, h in OBJECTS
    )
    text = "".join(rows)
    for split, count in splits.items():
        for name in names(split, count):
            write_picture(root / folder.format(kind="images", split=split) / f"{name}.jpg")
            write(root / folder.format(kind="labels", split=split) / f"{name}.txt", text)
    return root


def widerperson(root, splits):
    for split, count in splits.items():
        write(root / f"{split}.txt", "\n".join(names(split, count)))
        for name in names(split, count):
            write_picture(root / f"Images/{name}.jpg")
            if split != "test":
                rows = "".join(f"{kind} {20 * kind} 10 {20 * kind + 15} 60\n" for kind in range(1, 6))
                write(root / f"Annotations/{name}.jpg.txt", f"5\n{rows}")
    return root
