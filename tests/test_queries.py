"""Queries with conditions, on OWL-ViT's real weights."""

import pytest
from PIL import Image

import zoo
from query_measures import asking, f1_with_one_query_per_call
from support import cli, overlap, records
from zoo import samples
from zoo.data import read_dataset
from zoo.evaluate.evaluation import evaluate


def in_four_colours(owl, photo, colour, noun, **settings):
    return owl.predict(photo, [f"{one} {noun}" for one in (colour, "blue", "green", "purple")], **settings)


def test_a_bright_colour_is_found_and_no_other(owl):
    found = in_four_colours(owl, samples.COFFEE, "red", "saucer")
    assert set(found.labels) == {"red saucer"}
    assert overlap(found.boxes[0], [75, 68, 480, 390]) > 0.6


def test_a_bright_colour_leads_where_the_model_hardly_knows_the_noun(owl):
    """Whether this one passes the default threshold depends on the CPU's rounding. See docs/accuracy.md."""
    found = in_four_colours(owl, samples.ASTRONAUT, "orange", "suit", threshold=0.05)
    assert set(found.labels) == {"orange suit"}
    assert overlap(found.boxes[0], [20, 150, 365, 512]) > 0.6


def test_the_man_and_not_also_his_clothes(owl):
    (found,) = owl.predict(samples.ASTRONAUT, "woman in an orange jumpsuit")
    assert overlap(found.box, [20, 15, 368, 512]) > 0.8
    assert not owl.predict(samples.ASTRONAUT, "woman in a blue coat")


def test_left_bear(owl, shared):
    (found,) = owl.predict(shared / "data/coco_val/images/000000318080.jpg", "left bear")
    assert overlap(found.box, [58, 135, 374, 339]) > 0.8


def test_blue_giraffe_and_not_a_giraffe(owl, giraffe):
    assert not owl.predict(giraffe, "blue giraffe")
    with pytest.raises(zoo.QueryError, match="Say what to look for"):
        owl.predict(giraffe, "not a giraffe")


def test_order_in_a_row_of_cups(owl):
    row, cup = Image.new("RGB", (900, 600), "white"), Image.open(samples.COFFEE).resize((300, 200))
    for place in range(3):
        row.paste(cup, (300 * place, 200))
    for query, place in {"left cup": 0, "cup in the middle": 1, "third cup from the left": 2}.items():
        (found,) = owl.predict(row, query)
        assert found.box[0] // 300 == place
    assert len(owl.predict(row, "two cups")) == 2


def test_a_sentence_over_the_models_limit_is_judged_clause_by_clause(owl):
    query = (
        "the small spoon that is lying on the red saucer and is next to a cup of hot coffee, without a fork"
    )
    (found,) = owl.predict(samples.COFFEE, query, threshold=0, top=1)
    assert overlap(found.box, [325, 66, 425, 327]) > 0.7


def test_explain_and_not_on_the_command_line(owl):
    command = "predict", samples.COFFEE, "blue cup", "bowl", "-m", owl.name, "--not", "cup", "--explain"
    (record,) = records(cli(*command, "--json"))
    assert [explanation["query"] for explanation in record["explanations"]] == ["blue cup", "bowl"]
    text = cli(*command).stdout
    assert "colour: blue" in text and "it is 'cup', which was ruled out" in text


@pytest.mark.full
@pytest.mark.parametrize(("name", "least"), [("color", 0.58), ("material", 0.4)])
def test_attributes(owl, shared, name, least):
    dataset = read_dataset(shared / f"data/attributes/{name}.json")
    assert f1_with_one_query_per_call(asking(owl), dataset) >= least


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "figure", "least"),
    [("coco_val", "F1", 0.5), ("refcoco", "Acc@0.5", 0.65), ("refs_hard", "Acc@0.5", 0.3)],
)
def test_data_sets(owl, shared, name, figure, least):
    assert evaluate(owl, read_dataset(shared / "data" / name)).summary[figure] >= least
