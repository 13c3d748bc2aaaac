import engine


def test_an_exported_example_opens_as_it_was(layerscope):
    outcome = layerscope("export", "shapes", "Größe 测试.onnx")
    assert (outcome.status, outcome.out) == (0, "")
    assert "ONNX Runtime agrees" in outcome.err
    original, exported = engine.load("shapes"), engine.load("Größe 测试.onnx")
    assert (exported.head, exported.preprocessing) == (original.head, original.preprocessing)


def test_random_weights_stay_marked(layerscope):
    outcome = layerscope("export", "parking-mobilenet", "net.onnx")
    assert outcome.status == 0
    assert "marked as timing only" in outcome.err
    assert engine.load("net.onnx").timing_only


def test_a_missing_folder_is_named(layerscope):
    outcome = layerscope("export", "parking-mobilenet", "nowhere/net.onnx")
    assert outcome.status == 2
    assert "Cannot write" in outcome.err
