"""Small COCO documents, written on the spot."""

import json

from tests.voc.files import write


def annotation(image_id=7, category_id=18, bbox=(10, 20, 40, 20), **more):
    return {"image_id": image_id, "category_id": category_id, "bbox": bbox, **more}


def image(own_id=7, name="a.jpg", **more):
    return {"id": own_id, "file_name": name, "width": 100, "height": 50, **more}


def document(*annotations, **lists):
    categories = [{"id": 18, "name": "dog"}, {"id": 3, "name": "cat"}]
    return {"images": [image()], "annotations": annotations, "categories": categories, **lists}


def save(path, content):
    return write(path, content if isinstance(content, str | bytes) else json.dumps(content))
