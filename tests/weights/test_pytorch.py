"""The two stored files were written by PyTorch 2.14, in its present format and its earlier one:

grid = torch.arange(12.0).reshape(3, 4)
state = OrderedDict(grid=grid, view=grid.T[1:], half=torch.nn.Parameter(grid.half()), steps=torch.tensor(7))
torch.save({"epoch": 3, "state_dict": state}, path, _use_new_zipfile_serialization=archive)
"""

import argparse
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest

from kerasrepr.errors import InputError
from kerasrepr.weights.formats import read_tensors

FILES = [Path(__file__).with_name(name) for name in ("archive.pth", "legacy.pth")]


@pytest.mark.parametrize("path", FILES)
def test_reads_a_checkpoint(path):
    grid = np.arange(12).reshape(3, 4)
    np.testing.assert_equal(
        read_tensors(path, "resnet18"), {"grid": grid, "view": grid.T[1:], "half": grid, "steps": 7}
    )


@pytest.mark.parametrize("path", FILES)
def test_a_file_cut_anywhere_is_called_damaged(path, tmp_path):
    whole = path.read_bytes()
    for length in (0, 10, len(whole) // 2, len(whole) - 1):
        (tmp_path / "cut.pth").write_bytes(whole[:length])
        with pytest.raises(InputError, match="damaged"):
            read_tensors(tmp_path / "cut.pth", "resnet18")


def test_code_is_never_run(tmp_path):
    class Touches:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (tmp_path / "code.pth").write_bytes(pickle.dumps(Touches()))
    with pytest.raises(InputError, match="never run"):
        read_tensors(tmp_path / "code.pth", "resnet18")
    assert not (tmp_path / "ran").exists()


def test_reads_the_checkpoint_of_pytorchs_tutorial(tmp_path):
    def key(name):
        return b"X" + len(name).to_bytes(4, "little") + name

    content = FILES[1].read_bytes()
    assert content.count(key(b"state_dict")) == 1
    (tmp_path / "new.pth").write_bytes(content.replace(key(b"state_dict"), key(b"model_state_dict")))
    assert set(read_tensors(tmp_path / "new.pth", "resnet18")) == {"grid", "view", "half", "steps"}


def test_reads_tensors_as_pytorch_wrote_them_before_0_4(tmp_path):
    """These have no gradient flag or hooks, and their storages have a sixth field."""
    grid = np.arange(12, dtype="<f4").reshape(3, 4)
    state = (
        b"ccollections\nOrderedDict\n(tR(Vgrid\nctorch._utils\n_rebuild_tensor\n("
        b"(Vstorage\nctorch\nFloatStorage\nV7\nVcpu\nI12\nNtQI0\n(I3\nI4\nt(I4\nI1\nttRu."
    )
    header = b"".join(pickle.dumps(part, 2) for part in (0x1950A86A20F9469CFC6C, 1001, {}))
    storages = pickle.dumps(["7"], 2) + grid.size.to_bytes(8, "little") + grid.tobytes()
    (tmp_path / "old.pth").write_bytes(header + state + storages)
    np.testing.assert_equal(read_tensors(tmp_path / "old.pth", "vgg16"), {"grid": grid})


def test_a_training_scripts_settings_are_passed_over(tmp_path):
    """MAE, and so RETFound, keep their command line beside the weights."""
    settings = {"args": argparse.Namespace(out=Path("runs"), rate=np.float64(0.1))}
    state = (
        pickle.dumps(settings, 2)[:-1] + b"Vmodel\n}Vgrid\nctorch._utils\n_rebuild_tensor\n("
        b"(Vstorage\nctorch\nBFloat16Storage\nV7\nVcpu\nI2\nNtQI0\n(I2\nt(I1\nttRss."
    )
    with zipfile.ZipFile(tmp_path / "mae.pth", "w") as archive:
        archive.writestr("mae/data.pkl", state)
        archive.writestr("mae/data/7", b"\x80\x3f\x00\xc0")
    assert read_tensors(tmp_path / "mae.pth", "vit")["grid"].tolist() == [1, -2]
