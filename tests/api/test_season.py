import shutil

import pytest

import tfdefect
from tests.support.squares import FORMATS, METADATA, square_photo
from tfdefect.api.season import _PortableModel
from tfdefect.inference.loading import read_model_metadata
from tfdefect.inference.runtimes import CONVERTED


@pytest.mark.parametrize("format", ["run", *FORMATS[1:2]])
def test_a_model_reaches_a_machine_that_does_not_have_its_files(squares_run, tmp_path, format):
    path = shutil.copytree(squares_run, tmp_path / "driver" / "run")
    if format in CONVERTED:
        path = tfdefect.export(path, format, path.with_suffix(CONVERTED[format].suffix)).path
    assert read_model_metadata(path) == METADATA
    model, (pixels, boxes) = _PortableModel.read(path), square_photo([(1, 4), (3, 0)])
    shutil.rmtree(tmp_path / "driver")
    (found,) = model.load()([pixels], "auto")
    assert found.boxes.round().tolist() == boxes
