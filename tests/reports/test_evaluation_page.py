import base64
import json
import re

from PIL import Image

from tests.support.scoring_cases import found, photo
from tfdefect.evaluation import score
from tfdefect.reports.evaluation_page import write_evaluation
from tfdefect.reports.evaluation_plots import history_plots

HISTORY = [
    {"epoch": "1", "rate": "0.01", "loss": "3", "box_loss": "1", "class_loss": "2", "val_loss": "", "val_map50": ""},
    {"epoch": 2, "rate": 0.001, "loss": 2.0, "box_loss": 1.0, "class_loss": 1.0, "val_loss": 2.5, "val_map50": 0.4},
]


def test_the_page_is_self_contained_and_names_stay_text(tmp_path):
    class_names = ["<script>alert(1)</script>", "_$\\nope$ 绝缘子"]
    Image.new("RGB", (300, 200)).save(tmp_path / "a&b.jpg")
    photos = [
        photo((0, 10, 10, 50, 50), (1, 100, 100, 150, 150), path=tmp_path / "a&b.jpg", size=(300, 200), source="one"),
        photo((0, 10, 10, 50, 50), path=tmp_path / "gone.jpg", source="two"),
    ]
    detections = [found((0, 200, 10, 250, 50, 0.9), (1, 100, 100, 150, 150, 0.8)), found()]
    evaluation = score(photos, detections, class_names, notes=["Synthetic."])
    page = write_evaluation(tmp_path / "out", evaluation, history=HISTORY).read_text("utf-8")
    assert json.loads((tmp_path / "out/metrics.json").read_text()) == {**evaluation.metrics, "notes": ["Synthetic."]}
    assert "<script>alert" not in page
    for text in ("&lt;script&gt;", "a&amp;b.jpg", "Synthetic.", "Source: two", "Photo not readable"):
        assert text in page
    assert all(address.startswith("data:") for address in re.findall(r'(?:src|href)="([^"]*)"', page))
    assert page.count("data:image/jpeg") == 4  # a crop and its whole photo, twice
    plots = [base64.b64decode(plot).decode() for plot in re.findall(r'svg\+xml;base64,([^"]*)', page)]
    assert len(plots) == 9
    assert class_names[1] in plots[0]


def test_epochs_without_validation_are_skipped():
    training, validation = history_plots(HISTORY)["Loss"].axes[0].lines
    assert training.get_xydata().tolist() == [[1, 3], [2, 2]]
    assert validation.get_xydata().tolist() == [[2, 2.5]]


def test_a_page_without_objects_or_detections(tmp_path):
    page = write_evaluation(tmp_path, score([photo()], [found()], ["nest"])).read_text("utf-8")
    assert "<b>0 of 1</b>clean photos flagged" in page


def test_false_alarms_say_what_they_lie_on_and_thresholds_where_they_came_from(tmp_path):
    photos = [photo((0, 0, 0, 40, 40), (0, 100, 100, 140, 140), (1, 200, 200, 240, 240))]
    boxes = (0, 0, 40, 40), (1, 1, 40, 40), (100, 100, 180, 180), (200, 200, 240, 240), (500, 500, 540, 540)
    evaluation = score(photos, [found(*((0, *box, 0.9) for box in boxes))], ["nest", "crack"], thresholds=[0.2, 0.2])
    assert evaluation.metrics["false_alarm_kinds"] == {
        "loose box": 1,
        "duplicate": 1,
        "wrong class": 1,
        "background": 1,
    }
    page = write_evaluation(tmp_path, evaluation).read_text("utf-8")
    for text in ("0.90, a loose box on a labelled object", "no box of its own reaches IoU 0.5", "given by hand"):
        assert text in page
