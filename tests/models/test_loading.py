import zipfile

import keras
import pytest

from kerasrepr.errors import InputError
from kerasrepr.models import LeNet5, as_classifier, load_model, model_info, stages


def sequential(*layers):
    return keras.Sequential([keras.Input((4, 4, 3)), *layers])


def test_folders_and_files_named_like_architectures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "resnet18").mkdir()
    for path in ("resnet18/model.keras", "resnet18.keras"):
        LeNet5().save(path)
        assert model_info(load_model(path.partition("/")[0])).architecture == "lenet5"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("resnet18", "is an architecture, not a model. Give resnet18.a1_in1k"),
        ("resnet18.a9", "no published weights 'a9'"),
        ("nin", "Give the folder of `kerasrepr train nin`"),
        ("runs/nothing", "There is no model at"),
    ],
)
def test_names_that_are_no_model(name, message):
    with pytest.raises(InputError, match=message):
        load_model(name)


def test_folders_and_files_that_hold_no_model(tmp_path):
    with pytest.raises(InputError, match=r"holds no model\.keras"):
        load_model(tmp_path)
    (tmp_path / "run.json").write_text("{}")
    with pytest.raises(InputError, match=r"has not finished.*--resume"):
        load_model(tmp_path)
    with pytest.raises(InputError, match=r"not a \.keras file"):
        load_model(tmp_path / "run.json")


def test_damaged_files(tmp_path):
    LeNet5().save(path := tmp_path / "model.keras")
    whole = path.read_bytes()
    middle = len(whole) // 2
    for content in (b"", whole[:middle], whole[:middle] + bytes(8) + whole[middle + 8 :]):
        path.write_bytes(content)
        with pytest.raises(InputError, match="damaged"):
            load_model(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("notes.txt", "")
    with pytest.raises(InputError, match="damaged"):
        load_model(path)


def test_code_in_a_file_is_refused(tmp_path):
    sequential(keras.layers.Lambda(lambda x: x + 1)).save(tmp_path / "code.keras")
    with pytest.raises(InputError, match="holds Python code"):
        load_model(tmp_path / "code.keras")


def test_an_unknown_layer_is_named(tmp_path):
    class Homemade(keras.layers.Identity):
        pass

    sequential(Homemade()).save(tmp_path / "own.keras")
    with pytest.raises(InputError, match="needs Homemade"):
        load_model(tmp_path / "own.keras")


def test_any_keras_model_gets_names_that_survive_saving(tmp_path):
    model = sequential(keras.layers.Flatten(), keras.layers.Dense(2))
    with pytest.raises(InputError, match="as_classifier"):
        model_info(model)
    with pytest.raises(InputError, match="one distinct name"):
        as_classifier(model, ["a", "a"])
    as_classifier(model, ["a", "b"], resize=6, std=(255,), logits=True).save(tmp_path / "model.keras")
    loaded, images = load_model(tmp_path), keras.ops.ones((1, 4, 4, 3))
    assert (model_info(loaded).class_names, model_info(loaded).rule.resize) == (("a", "b"), 6)
    assert keras.ops.all(keras.ops.isclose(loaded(255 * images), model(images)))
    with pytest.raises(InputError, match="stages"):
        stages(loaded)
