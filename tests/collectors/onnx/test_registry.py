from pathlib import Path

import pytest

from kernlens import KernlensError
from kernlens.collectors.onnx import registry

EXAMPLE = Path(__file__).parents[3] / "examples" / "models.toml"
SHIPPED = {
    "MaskRCNN int8": ("MaskRCNN-12-int8.onnx", {"image": (3, 224, 224)}),
    "SuperResolution": ("super-resolution-10.onnx", {"input": (1, 1, 224, 224)}),
    "Inception V3": ("adv_inception_v3_Opset17.onnx", {"x": (1, 3, 299, 299)}),
    "BAT-ResNeXt26ts": ("bat_resnext26ts_Opset18.onnx", {"x": (1, 3, 256, 256)}),
    "CaiT XS24": ("cait_xs24_384_Opset16.onnx", {"x": (1, 3, 384, 384)}),
    "BoTNet26t": ("botnet26t_256_Opset16.onnx", {"x": (1, 3, 256, 256)}),
}


@pytest.fixture
def zoo(tmp_path):
    for file, _ in SHIPPED.values():
        (tmp_path / file).touch()
    return tmp_path


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_models_are_found_by_name_file_or_path(zoo, name):
    file, shapes = SHIPPED[name]

    for wanted in (name.upper(), name[:5].lower(), file[:-5].upper(), file, str(zoo / file)):
        model = registry.find(wanted, EXAMPLE, zoo)

        assert (model.path, model.shapes) == (zoo / file, shapes)


def test_an_ambiguous_name_lists_its_matches_and_an_unknown_one_lists_all(zoo):
    with pytest.raises(KernlensError, match="fits 2 models") as ambiguous:
        registry.find("26t", EXAMPLE, zoo)
    with pytest.raises(KernlensError, match="fits no model") as unknown:
        registry.find("vgg", EXAMPLE, zoo)

    assert [name for name in SHIPPED if name in str(ambiguous.value)] == [
        "BAT-ResNeXt26ts",
        "BoTNet26t",
    ]
    assert all(name in str(unknown.value) for name in SHIPPED)


def test_a_whole_name_wins_over_a_longer_one_and_files_lie_beside_the_registry(tmp_path):
    (tmp_path / "a.onnx").touch()
    (tmp_path / "models.toml").write_text(
        '\ufeff[[model]]\nname = "Net"\nfile = "a.onnx"\nshapes.x = [1, 3]\n'
        '[[model]]\nname = "Net large"\nfile = "b.onnx"\n',
        encoding="utf-8",
    )

    model = registry.find("net", tmp_path / "models.toml", None)

    assert model == registry.Model("Net", tmp_path / "a.onnx", {"x": (1, 3)})
    assert registry.find("net", None, tmp_path) == model
    with pytest.raises(KernlensError, match=r"b\.onnx, is not there.*--dir or ONNX_DIR"):
        registry.find("large", None, tmp_path)


def test_without_a_registry_the_folders_files_are_the_choices(zoo, monkeypatch):
    monkeypatch.chdir(zoo)

    assert registry.find("CAIT", None, zoo).path.name == "cait_xs24_384_Opset16.onnx"
    with pytest.raises(KernlensError, match=r"no such file.*--models"):
        registry.find("cait", None, None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name = ", "not TOML"),
        ("", "lists no models"),
        ('[[model]]\nname = "a"', "model 1: it has no file"),
        ('[[model]]\nfile = "a"\nshape = "1x3"', "shape is unknown"),
        ('[[model]]\nfile = "a"\nshapes = "1x3"', "no input names"),
        ('[[model]]\nfile = "a"\nshapes.x = [1, -3]', "is not a shape"),
        ('[[model]]\nfile = "a"\nshapes = { input.1 = "1x3" }', "dot in quotes"),
    ],
)
def test_a_faulty_registry_is_refused(tmp_path, text, message):
    (tmp_path / "r.toml").write_text(text)

    with pytest.raises(KernlensError, match=message):
        registry.find("a", tmp_path / "r.toml", None)
