"""Data sets as people have them."""

import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from coco import write_json
from zoo.data import DataError, read_dataset
from zoo.data.shapes import encode, masks_of, to_masks
from zoo.errors import UsageError
from zoo.evaluate import Found
from zoo.evaluate.results import read_results, write_results
from zoo.masks import Masks
from zoo.sources import Source

CAT, DOG = [10, 5, 30, 25], [40, 10, 80, 40]
CLEAN = {"a.jpg": [("cat", CAT), ("dog", DOG)], "b.jpg": []}
YOLO_LINES = "0 0.25 0.375 0.25 0.5\n1 0.75 0.625 0.5 0.75\n"


def photo(path, size=(80, 40)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size).save(path, "JPEG")


def text(path, content, windows=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((("\ufeff" + content.replace("\n", "\r\n")) if windows else content).encode())
    return path


def labels(dataset):
    return {
        sample.path.name.lower(): [
            (dataset.classes[n], box) for n, box in zip(sample.classes, sample.boxes.tolist(), strict=True)
        ]
        for sample in dataset.samples
    }


def coco():
    return {
        "images": [{"id": n, "file_name": name, "width": 80, "height": 40} for n, name in enumerate(CLEAN)],
        "categories": [{"id": 0, "name": "cat"}, {"id": 7, "name": "dog"}],
        "annotations": [
            {"id": 0, "image_id": 0, "category_id": 0, "bbox": [10, 5, 20, 20]},
            {"id": 1, "image_id": 0, "category_id": 7, "bbox": [40, 10, 40, 30]},
        ],
    }


def voc(objects, filename="a.jpg"):
    items = "".join(
        f"<object><name>{name}</name><bndbox><xmin>{x0}</xmin><ymin>{y0}</ymin><xmax>{x1}</xmax><ymax>{y1}</ymax>"
        "</bndbox><part><name>paw</name></part></object>\n"
        for name, (x0, y0, x1, y1) in objects
    )
    return f"<annotation>\n<filename>{filename}</filename><size><width>0</width></size>\n{items}</annotation>"


@pytest.fixture
def photos(tmp_path):
    for name in CLEAN:
        photo(tmp_path / "images" / name)
    return tmp_path


def test_coco_as_really_saved(tmp_path, caplog):
    content = coco()
    photo(tmp_path / "images/A.JPG")
    photo(tmp_path / "images/sub/b.jpg")
    content["images"][0] |= {"id": "0", "file_name": "C:\\Users\\me\\photos\\a.jpg", "width": "80"}
    content["images"][1] = {"id": "second", "file_name": "sub\\b.jpg"}
    content["annotations"][1] |= {"category_id": "7", "image_id": 0.0, "iscrowd": "0", "segmentation": []}
    content["annotations"].append({"id": 9, "image_id": "second", "category_id": 0, "bbox": [5, 5, 0, 9]})
    write_json(tmp_path / "found.json", [{"image_id": 0}])
    text(tmp_path / "Pets.JSON", json.dumps(content, indent=1), windows=True)
    assert labels(read_dataset(tmp_path)) == CLEAN
    assert "1 box with no width or height: annotations[2] (id 9)" in caplog.text


@pytest.mark.parametrize(
    ("annotations", "images"),
    [
        ("annotations/instances_{}2017.json", "{}2017"),
        ("annotations/{}.json", "images/{}"),
        ("{}/_annotations.coco.json", "{}"),
        ("{}/labels.json", "{}/data"),
    ],
)
def test_coco_layouts(tmp_path, annotations, images):
    for split in ("train", "val"):
        write_json(tmp_path / annotations.format(split), coco())
        for name in CLEAN:
            photo(tmp_path / images.format(split) / name)
    for dataset in (read_dataset(tmp_path, split="valid"), read_dataset(tmp_path, prefer=["test", "val"])):
        assert labels(dataset) == CLEAN
        assert dataset.samples[0].path == tmp_path / images.format("val") / "a.jpg"
    with pytest.raises(UsageError, match="Choose with --split"):
        read_dataset(tmp_path)
    with pytest.raises(UsageError, match="no split 'test'"):
        read_dataset(tmp_path, split="test")


def test_lvis_names_files_by_address_and_roboflow_adds_a_class(tmp_path):
    content = coco()
    for image in content["images"]:
        photo(tmp_path / "val2017" / image["file_name"])
        image |= {"coco_url": f"http://example.org/val2017/{image.pop('file_name')}", "neg_category_ids": [7]}
    content["categories"][0]["supercategory"] = "pets"
    content["categories"].insert(0, {"id": 5, "name": "pets", "supercategory": "none"})
    dataset = read_dataset(write_json(tmp_path / "annotations/lvis_v1_val.json", content))
    assert (labels(dataset), dataset.classes, dataset.samples[1].absent) == (CLEAN, ("cat", "dog"), {1})


@pytest.mark.parametrize(
    ("key", "change", "cause"),
    [
        ("annotations", {"bbox": [1, 2, 3]}, "must be [x, y, width, height]"),
        ("annotations", {"bbox": [1, 2, -3, 4]}, "negative size"),
        ("annotations", {"bbox": [1, None, 3, 4]}, "None where a number belongs"),
        ("annotations", {"image_id": 5}, "image_id 5 is not among the images"),
        ("annotations", {"category_id": 3}, "category_id 3 is not among the categories"),
        ("images", {"id": "0"}, "the same id"),
        ("images", {"neg_text": ["bird"]}, "'bird', which is not among the categories"),
        ("categories", {"name": " "}, "name is empty"),
    ],
)
def test_a_bad_record_is_named(photos, key, change, cause):
    content = coco()
    content[key][1] |= change
    with pytest.raises(DataError) as error:
        read_dataset(write_json(photos / "set.json", content))
    assert all(part in str(error.value) for part in ("set.json", f"{key}[1]", cause))


def test_missing_and_resized_images(photos):
    path = write_json(photos / "set.json", coco())
    photo(photos / "images/a.jpg", (40, 20))
    with pytest.raises(DataError, match=r"a\.jpg is 40 x 20, not 80 x 40"):
        read_dataset(path)
    (photos / "images/a.jpg").unlink()
    with pytest.raises(DataError, match=r"1 of the 2 images .* cannot be found: .*a\.jpg"):
        read_dataset(path)
    assert labels(read_dataset(path, open_images=False)) == CLEAN


def test_a_file_of_the_same_name_in_another_folder_is_no_stand_in(photos):
    content = coco()
    content["images"][1]["file_name"] = "night/a.jpg"
    with pytest.raises(DataError, match=r"night/a\.jpg"):
        read_dataset(write_json(photos / "set.json", content))


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_labels_of_a_sideways_photo_are_turned_upright(tmp_path, orientation):
    stored, exif = Image.new("RGB", (80, 40)), Image.Exif()
    stored.paste("white", CAT)
    exif[0x0112] = orientation
    stored.save(tmp_path / "a.png", exif=exif)
    content = coco()
    content["images"] = [content["images"][0] | {"file_name": "a.png"}]
    content["annotations"] = [content["annotations"][0] | {"segmentation": [[10, 5, 30, 5, 30, 25, 10, 25]]}]
    dataset = read_dataset(write_json(tmp_path / "set.json", content))
    (sample,), upright = dataset.samples, Source.of(tmp_path / "a.png").picture().image
    assert ((sample.width, sample.height), sample.boxes.tolist()) == (upright.size, [list(upright.getbbox())])
    assert (masks_of(sample)[0] == np.asarray(upright).all(axis=2)).all()

    write_results(tmp_path / "out.json", dataset, [Found(sample.boxes, [1], [0], sample.shapes)])
    (row,) = json.loads((tmp_path / "out.json").read_bytes())
    assert (row["bbox"], row["segmentation"]) == (
        [10, 5, 20, 20],
        encode(content["annotations"][0]["segmentation"], 80, 40),
    )


def test_voc(tmp_path, caplog):
    photo(tmp_path / "JPEGImages/a.JPG")
    photo(tmp_path / "JPEGImages/b.png")
    objects = [*CLEAN["a.jpg"], ("cat", [5, 5, 5, 5])]
    text(tmp_path / "Annotations/a.XML", voc(objects, "D:\\old\\b.png"), windows=True)
    text(tmp_path / "Annotations/b.xml", voc([], "b"))
    text(tmp_path / "Annotations/._b.xml", "\0")
    for name, keys in {"train": "a\n\n", "val": "b.png\n", "cat_train": "a  1\n"}.items():
        text(tmp_path / f"ImageSets/Main/{name}.txt", keys, windows=True)
    assert labels(read_dataset(tmp_path)) == {"a.jpg": CLEAN["a.jpg"], "b.png": []}
    assert "no width or height: a.XML" in caplog.text
    val = read_dataset(tmp_path, split="val")
    assert (labels(val), val.classes, val.splits) == ({"b.png": []}, ("cat", "dog"), ("train", "val"))
    assert (val.samples[0].width, read_dataset(tmp_path / "ImageSets/Main/train.txt").split) == (80, "train")


def test_one_voc_file_or_list_is_read_alone(tmp_path):
    for name, objects in CLEAN.items():
        photo(tmp_path / "JPEGImages" / name)
        text((tmp_path / "Annotations" / name).with_suffix(".xml"), voc(objects, name))
    text(tmp_path / "ImageSets/Main/val.txt", "a\nb\n")
    for path in (text(tmp_path / "ImageSets/Segmentation/val.txt", "a\n"), tmp_path / "Annotations/a.xml"):
        assert labels(read_dataset(path, prefer=["val"])) == {"a.jpg": CLEAN["a.jpg"]}


def test_voc_beside_its_images_in_folders_by_split(tmp_path):
    for split, name in (("train", "a.jpg"), ("valid", "b.jpg")):
        photo(tmp_path / split / name)
        text(
            (tmp_path / split / name).with_suffix(".xml"),
            voc(CLEAN[name]).replace("</name><b", "</name><difficult>1</difficult><b", 1),
        )
    assert labels(read_dataset(tmp_path)) == CLEAN
    assert [sample.ignored.tolist() for sample in read_dataset(tmp_path, split="train").samples] == [
        [True, False]
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (voc([("cat", CAT), ("dog", [1, 2, "3,5", 4])]), r"a\.xml, object 2: its xmax has '3,5'"),
        (voc([("cat", CAT)])[:-5], r"a\.xml is not valid XML: .*line 4"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><annotation>&b;</annotation>', r"a\.xml is not valid XML: Entities"),
    ],
)
def test_bad_voc(tmp_path, content, message):
    text(tmp_path / "a.xml", content)
    with pytest.raises(DataError, match=message):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    ("files", "images", "label_files"),
    [
        (
            {"data.yaml": "path: ../gone/pets\nval: images/val\ntest:\nnames:\n  0: cat\n  1: dog\n"},
            "images/val",
            "labels/val",
        ),
        (
            {"data.yaml": "val: ../valid/images\nnc: 2\nnames: ['cat', 'dog']\n"},
            "valid/images",
            "valid/labels",
        ),
        ({"pets.YML": "val: [C:\\pets\\images\\val]\nnames: [cat, dog]\n"}, "images/val", "labels/val"),
        (
            {"data.yaml": "val: val.txt\nnames: [cat, dog]\n", "val.txt": "./images/a.jpg\nimages\\b.JPG\n"},
            "images",
            "labels",
        ),
        ({"obj.names": "cat\ndog\n", "val.txt": "data/obj/a.jpg\ndata/obj/b.JPG\n"}, "obj", "obj"),
        ({"classes.txt": "cat\ndog\n"}, ".", "."),
        ({"classes.txt": "cat\ndog\n", "notes.json": "{}"}, "images", "labels"),
    ],
)
def test_yolo_layouts(tmp_path, files, images, label_files):
    photo(tmp_path / images / "a.jpg")
    photo(tmp_path / images / "b.JPG")
    for name, content in (files | {f"{label_files}/a.txt": YOLO_LINES + "\n0 0.5 0.5 0 0\n"}).items():
        text(tmp_path / name, content, windows=True)
    assert labels(read_dataset(tmp_path, prefer=["val"])) == CLEAN


def test_yolo_polygons_names_and_lost_images(photos, caplog):
    text(photos / "data.yaml", "train: images\nnames: [no, 007]\n")
    text(photos / "labels/a.txt", "1 0 0 0.5 0 0.5 0.5 0 0.5\n")
    text(photos / "labels/lost.txt", YOLO_LINES)
    dataset = read_dataset(photos)
    assert (dataset.classes, labels(dataset)["a.jpg"]) == (("no", "007"), [("007", [0, 0, 40, 20])])
    assert masks_of(dataset.samples[0]).areas.tolist() == [800]
    assert "lost.txt" in caplog.text


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("2 .5 .5 .1 .1", "class 2 is not among"),
        ("0 40 20 8 8", "fractions"),
        ("0 .5 .5", "2 numbers"),
        ("0 0,5 .5 .1 .1", "'0,5'"),
    ],
)
def test_bad_yolo(photos, line, cause):
    text(photos / "classes.txt", "cat\ndog")
    text(photos / "labels/a.txt", YOLO_LINES + line)
    with pytest.raises(DataError, match=rf"a\.txt, line 3: .*{cause}"):
        read_dataset(photos)


def test_referring_expressions(photos):
    content = coco()
    for item, source in zip(content["annotations"], ("refcoco_val", "refcoco+_testA"), strict=True):
        item |= {"expression": f"the {source}", "source": source}
    content["absent"] = [{"id": 0, "image_id": 1, "expression": "a bird", "source": "refcoco_val"}]
    write_json(photos / "refs.json", content)

    def boxes(**choice):
        return [
            item.box and list(item.box)
            for one in read_dataset(photos, **choice).samples
            for item in one.expressions
        ]

    assert (boxes(prefer=["val"]), boxes(split="val"), boxes(split="testA")) == (
        [CAT, DOG, None],
        [CAT, None],
        [DOG],
    )


def test_refcoco_pickle_is_data_and_never_code(photos):
    write_json(photos / "instances.json", coco())
    references = [
        {"image_id": 0, "ann_id": n, "split": split, "sentences": [{"sent": "caf\u00e9 pet", "sent_id": n}]}
        for n, split in enumerate(["train", "testA"])
    ]
    (photos / "refs(unc).p").write_bytes(pickle.dumps(references, protocol=0))
    (sample,) = read_dataset(photos, split="testA").samples
    assert sample.expressions == (("caf\u00e9 pet", tuple(DOG), "testA", 1),)

    class Touching:
        def __reduce__(self):
            return open, (str(photos / "touched"), "w")

    (photos / "refs(unc).p").write_bytes(pickle.dumps([Touching()]))
    with pytest.raises(DataError, match="only plain data"):
        read_dataset(photos)
    assert not (photos / "touched").exists()


@given(st.lists(st.integers(0, 10**7), min_size=1, max_size=12))
def test_run_lengths_read_back(runs):
    size = sum(runs), 1
    assert to_masks(Masks([np.array(runs)], *size).to_coco(), *size).runs[0].tolist() == runs


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"image_id": 9}, "image_id 9 is not among the images"),
        ({"category_id": 1}, "category_id 1 is not among the categories"),
        ({"bbox": [1, 2, 3]}, "must be [x, y, width, height]"),
        ({"score": float("inf")}, "where a number belongs"),
        ({"score": None}, "its score is null"),
        ({"segmentation": {"size": [40, 80], "counts": [5, 5]}}, "do not add up"),
    ],
)
def test_a_bad_prediction_is_named(tmp_path, change, cause):
    dataset = read_dataset(write_json(tmp_path / "set.json", coco()), open_images=False)
    row = {
        "image_id": "a.jpg",
        "category_id": "dog",
        "bbox": [1, 2, 3, 4],
        "score": 0.5,
        "segmentation": [[0, 0, 9, 0, 9, 9]],
    }
    masks = "segmentation" in change
    found, nothing = read_results(write_json(tmp_path / "good.json", [row]), dataset, masks=masks)
    assert (found.boxes.tolist(), found.classes.tolist(), len(nothing)) == ([[1, 2, 4, 6]], [1], 0)
    with pytest.raises(DataError) as error:
        read_results(write_json(tmp_path / "bad.json", [row, row | change]), dataset, masks=masks)
    assert "bad.json, predictions[1]" in str(error.value) and cause in str(error.value)


def test_the_published_sets(shared):
    cells = read_dataset(shared / "data/bccd", split="test")
    assert (len(cells), np.bincount(np.concatenate([s.classes for s in cells.samples])).tolist()) == (
        72,
        [69, 805, 71],
    )
    assert sum(sample.crowd.sum() for sample in read_dataset(shared / "data/coco_val").samples) == 34
    assert sum(len(sample.expressions) for sample in read_dataset(shared / "data/refs_hard").samples) == 215


@pytest.mark.parametrize(
    ("bbox", "cause"),
    [([0.1, 0.2, 0.5, 0.5], "not fractions"), ([50, 20, 78, 38], "would fit as two corners")],
)
def test_boxes_in_another_convention_are_refused(photos, bbox, cause):
    content = coco()
    for item in content["annotations"]:
        item["bbox"] = bbox
    with pytest.raises(DataError, match=cause):
        read_dataset(text(photos / "instances.json", json.dumps(content)))


def test_doubtful_yolo_sets_are_named(photos, caplog):
    text(photos / "data.yaml", "train: images\nnames: [bear, Bear]\n")
    text(photos / "classes.txt", "Bear\nbear\n")
    text(photos / "labels/a.txt", "0 0.5 0.5 0.5 0.5\n" * 2)
    assert len(labels(read_dataset(photos))["a.jpg"]) == 1
    assert all(
        words in caplog.text
        for words in ("no label file", "differ only in case", "classes.txt does not list")
    )
