import zoo.testing


def test_conformance():
    zoo.testing.check("detr-resnet-50")
