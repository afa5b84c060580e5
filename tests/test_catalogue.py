import pytest

import zoo
from support import ROOT, overlap
from zoo import samples
from zoo.catalogue import Catalogue
from zoo.config import read_config
from zoo.errors import ConfigError
from zoo.family import VOCABULARIES
from zoo.obtaining import has_weights

# A recipe for `zoo train` has no weights to describe or run.
BUILT_IN = [name for name in read_config(ROOT / "zoo.toml").models if has_weights(Catalogue()[name])]


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_entry_is_described(name):
    entry = Catalogue()[name]
    assert (entry.repo or entry.url) and entry.licence and entry.size_mb and entry.description
    assert entry.accuracy.endswith(")")  # The figure's origin.


def test_a_user_overrides_and_adds(config, tmp_path):
    config(
        b'\xef\xbb\xbfdefault = "mine"\r\n[models.owlvit-b32]\r\nthreshold = 0.5\r\n'
        b'[models.mine]\r\nfamily = "owl"\r\npath = "folder"\r\n'
    )
    catalogue = Catalogue()
    assert (catalogue["owlvit-b32"].threshold, catalogue["owlvit-b32"].verified) == (0.5, "real")
    assert (catalogue["mine"].path, catalogue["mine"].prompt) == (tmp_path / "folder", "a photo of a {}")
    assert catalogue.default == ("mine",)


def test_other_weights_inherit_no_claims(config):
    config('[models.owlvit-b32]\nrepo = "example/tuned"')
    entry = Catalogue()["owlvit-b32"]
    assert (entry.revision, entry.accuracy, entry.verified, entry.measured_precisions) == (
        None,
        None,
        "untested",
        (),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[models", r"zoo\.toml.*Expected"),
        ("format = 2", "newer ovd-zoo"),
        ('defaults = "x"', "Did you mean 'default'"),
        ('default = "owlvit-32"', "Did you mean 'owlvit-b32'"),
        ("default = []", "one or more names"),
        ("models = 3", r"\[models.NAME\]"),
        ("[models.owlvit-b32]\ntreshold = 0.2", "Did you mean 'threshold'"),
        ('[models.owlvit-b32]\nthreshold = "0.2"', "a number from 0 to 1"),
        ("[models.owlvit-b32]\nthreshold = true", "a number from 0 to 1"),
        ('[models.owlvit-b32]\nprompt = "a photo"', "one {}"),
        ("[models.owlvit-32]\nthreshold = 0.2", "Did you mean 'owlvit-b32'"),
        ('[models.new]\nfamily = "owls"\nrepo = "a/b"', "Did you mean 'owl'"),
        ('[models.new]\nfamily = "owl"', "'repo' or a 'path'"),
        ("# café".encode("utf-16"), "UTF-8"),
    ],
)
def test_mistakes_are_named(config, text, message):
    config(text)
    with pytest.raises(ConfigError, match=message):
        Catalogue()


@pytest.mark.catalogue
@pytest.mark.parametrize("name", BUILT_IN)
def test_real_weights_find_the_samples(name):
    if not Catalogue()[name].abilities & VOCABULARIES:
        pytest.skip("it finds nothing by itself")
    detectors = [zoo.load(name), zoo.load(name, runtime="torch", precision="float32")]
    for photo, query, box in [
        (samples.ASTRONAUT, "person", [20, 15, 368, 512]),
        (samples.COFFEE, "spoon", [325, 66, 425, 327]),
    ]:
        queries = [query, "giraffe"] if detectors[0].entry.family.gives_confidence else query
        default, reference = (detector.predict(photo, queries) for detector in detectors)
        assert default.labels[0] == query and overlap(default.boxes[0], box) > 0.6
        assert overlap(default.boxes[0], reference.boxes[0]) > 0.9
