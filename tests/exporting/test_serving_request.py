"""The client in docs/export.md, against a stand-in for TensorFlow Serving's REST API and the real signature."""

import base64
import io
import json
import re
from pathlib import Path

import pytest
import tensorflow as tf
from PIL import Image

from tests.support.untrained import noise_photo, small_config, write_untrained
from tfdefect.metadata import SAVED_MODEL_METADATA

PAGE = Path(__file__).resolve().parents[2] / "docs" / "export.md"


@pytest.mark.slow
def test_documented_request_matches_the_signature(tmp_path, monkeypatch, capsys):
    version = tmp_path / "models" / "defects" / "1"
    version.parent.mkdir(parents=True)
    metadata = write_untrained(small_config("demo"), version)
    every_box = metadata.model_copy(update={"thresholds": (0.0,) * len(metadata.classes)})
    (version / SAVED_MODEL_METADATA).write_text(every_box.model_dump_json(), encoding="utf-8")
    Image.fromarray(noise_photo(metadata.size)).save(tmp_path / "photo.jpg")
    model, replies = tf.saved_model.load(str(version)), []

    def serve(url, body):
        assert url.endswith("/v1/models/defects:predict")
        request = json.loads(body)
        inputs = {name: [base64.b64decode(item["b64"]) for item in items] for name, items in request["inputs"].items()}
        outputs = model.signatures[request["signature_name"]](**{name: tf.constant(inputs[name]) for name in inputs})
        replies.append({name: value.numpy().tolist() for name, value in outputs.items()})
        return io.StringIO(json.dumps({"outputs": replies[0]}))

    monkeypatch.setattr("urllib.request.urlopen", serve)
    monkeypatch.chdir(tmp_path)
    (client,) = re.findall(r"```python\n(import base64.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    capsys.readouterr()
    exec(client, {})
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == replies[0]["num_detections"][0] > 0
    assert lines[0].startswith(metadata.classes[replies[0]["classes"][0][0]])
