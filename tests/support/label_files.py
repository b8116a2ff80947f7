"""Small data sets, written as each labelling tool writes them. None of this uses the product's own writers."""

import csv
import json
from dataclasses import dataclass, field
from xml.sax.saxutils import escape, quoteattr

import cv2
import numpy as np
from PIL import Image

from tfdefect.datasets.loading import index_dataset


@dataclass
class Sample:
    name: str
    objects: list = field(default_factory=list)  # (class, [x0, y0, x1, y1])
    size: tuple = (100, 80)

    @property
    def stem(self):
        return self.name.rpartition(".")[0]


def picture(seed=0, size=(100, 80)):
    """Smooth random colours: unlike any other seed's, and kind to JPEG."""
    cells = np.random.default_rng(seed).integers(30, 226, (7, 9, 3), np.uint8)
    return cv2.resize(cells, size, interpolation=cv2.INTER_CUBIC)


def save(path, pixels=None, orientation=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if orientation:
        options["exif"] = exif = Image.Exif()
        exif[0x0112] = orientation
    Image.fromarray(np.ascontiguousarray(picture() if pixels is None else pixels)).save(path, **options)
    return path


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)).encode())
    return path


def records(dataset):
    """{split: {file name: [(class, box)]}}, with boxes to a hundredth of a pixel."""
    return {
        split: {
            photo.name.rpartition("/")[2]: [
                (dataset.classes[label], [round(value, 2) for value in box])
                for label, box in zip(photo.annotations.labels, photo.annotations.boxes.tolist(), strict=True)
            ]
            for photo in photos
        }
        for split, photos in dataset.splits.items()
    }


def read(path, **options):
    """A data set's records, and the text of its errors and of its warnings."""
    dataset, problems = index_dataset(path, **options)
    return records(dataset), problems.summary(errors=True), problems.summary(errors=False)


def classes_of(samples):
    return sorted({name for sample in samples for name, _ in sample.objects})


def coco_labels(samples, ids=None):
    ids = ids or {name: 3 * number + 2 for number, name in enumerate(classes_of(samples))}
    return {
        "images": [
            {"id": number, "file_name": sample.name, "width": sample.size[0], "height": sample.size[1]}
            for number, sample in enumerate(samples)
        ],
        "categories": [{"id": number, "name": name} for name, number in ids.items()],
        "annotations": [
            {
                "id": 100 * number + index,
                "image_id": number,
                "category_id": ids[name],
                "bbox": [x0, y0, x1 - x0, y1 - y0],
            }
            for number, sample in enumerate(samples)
            for index, (name, (x0, y0, x1, y1)) in enumerate(sample.objects)
        ],
    }


def voc_label(sample, extra=""):
    objects = "".join(
        f"<object><name>{escape(name)}</name>{extra}<bndbox><xmin>{x0}</xmin><ymin>{y0}</ymin>"
        f"<xmax>{x1}</xmax><ymax>{y1}</ymax></bndbox></object>\n"
        for name, (x0, y0, x1, y1) in sample.objects
    )
    size = "<size><width>{}</width><height>{}</height></size>".format(*sample.size)
    return f"<annotation><filename>{escape(sample.name)}</filename>{size}\n{objects}</annotation>"


def as_coco(folder, samples):
    write(folder / "_annotations.coco.json", coco_labels(samples))


def as_voc(folder, samples):
    for sample in samples:
        write(folder / f"{sample.stem}.xml", voc_label(sample))


def as_yolo(folder, samples):
    classes = classes_of(samples)[::-1]
    write(folder / "classes.txt", "\n".join(classes) + "\n")
    for sample in samples:
        width, height = sample.size
        lines = [
            f"{classes.index(name)} {(x0 + x1) / 2 / width} {(y0 + y1) / 2 / height} "
            f"{(x1 - x0) / width} {(y1 - y0) / height}\n"
            for name, (x0, y0, x1, y1) in sample.objects
        ]
        write(folder / f"{sample.stem}.txt", "".join(lines))


def as_csv(folder, samples):
    with (folder / "_annotations.csv").open("w", newline="", encoding="utf-8") as file:
        rows = csv.writer(file)
        rows.writerow(["filename", "width", "height", "class", "xmin", "ymin", "xmax", "ymax"])
        for sample in samples:
            rows.writerows([sample.name, *sample.size, name, *box] for name, box in sample.objects or [("", [""] * 4)])


def as_tfrecord(folder, samples):
    import tensorflow as tf

    def texts(*values):
        return {"bytes_list": {"value": [value.encode() if isinstance(value, str) else value for value in values]}}

    with tf.io.TFRecordWriter(str(folder / "data.record-00000-of-00001")) as writer:
        for sample in samples:
            features = {
                "image/encoded": texts((folder / sample.name).read_bytes()),
                "image/filename": texts(sample.name),
                "image/width": {"int64_list": {"value": [sample.size[0]]}},
                "image/height": {"int64_list": {"value": [sample.size[1]]}},
                "image/object/class/text": texts(*(name for name, _ in sample.objects)),
            }
            for index, corner in enumerate(("xmin", "ymin", "xmax", "ymax")):
                values = [box[index] / sample.size[index % 2] for _, box in sample.objects]
                features[f"image/object/bbox/{corner}"] = {"float_list": {"value": values}}
            writer.write(tf.train.Example(features={"feature": features}).SerializeToString())
            (folder / sample.name).unlink()


def as_cvat(folder, samples):
    images = "".join(
        f'<image name={quoteattr(sample.name)} width="{sample.size[0]}" height="{sample.size[1]}">'
        + "".join(
            f'<box label={quoteattr(name)} xtl="{x0}" ytl="{y0}" xbr="{x1}" ybr="{y1}"/>'
            for name, (x0, y0, x1, y1) in sample.objects
        )
        + "</image>\n"
        for sample in samples
    )
    write(folder / "annotations.xml", f"<annotations><version>1.1</version>\n{images}</annotations>")


def as_labelme(folder, samples):
    for sample in samples:
        shapes = [
            {"label": name, "points": [box[:2], box[2:]], "shape_type": "rectangle"} for name, box in sample.objects
        ]
        content = {
            "shapes": shapes,
            "imagePath": sample.name,
            "imageWidth": sample.size[0],
            "imageHeight": sample.size[1],
        }
        write(folder / f"{sample.stem}.json", content)


def as_label_studio(folder, samples):
    def result(name, box, size):
        x0, y0, x1, y1 = (100 * value / side for value, side in zip(box, size * 2, strict=True))
        value = {"x": x0, "y": y0, "width": x1 - x0, "height": y1 - y0, "rectanglelabels": [name]}
        return {"type": "rectanglelabels", "original_width": size[0], "original_height": size[1], "value": value}

    tasks = [
        {
            "annotations": [{"result": [result(name, box, sample.size) for name, box in sample.objects]}],
            "data": {"image": f"/data/upload/1/0a1b2c3d-{sample.name}"},
        }
        for sample in samples
    ]
    write(folder / "export.json", tasks)


FORMATS = {
    "coco": as_coco,
    "voc": as_voc,
    "yolo": as_yolo,
    "csv": as_csv,
    "tfrecord": as_tfrecord,
    "cvat": as_cvat,
    "labelme": as_labelme,
    "label-studio": as_label_studio,
}


def make(folder, samples, kind="coco", seed=0):
    """Write the samples' labels, and a distinct photo for each that has none yet."""
    for number, sample in enumerate(samples):
        if not (folder / sample.name).exists():
            save(folder / sample.name, picture([seed, number], sample.size))
    FORMATS[kind](folder, samples)
    return folder
