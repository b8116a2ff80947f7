import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.label_files import Sample, records, save, voc_label
from tfdefect.datasets import load_dataset
from tfdefect.errors import UserError

BOX = [("insulator", [10, 20, 40, 30])]


def archive(tmp_path, folders=("Normal_Insulators", "Defective_Insulators")):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as file:
        for number, folder in enumerate(folders):
            file.write(save(tmp_path / "a.jpg"), f"InsulatorDataSet-master/{folder}/images/{number}.jpg")
            file.writestr(f"InsulatorDataSet-master/{folder}/labels/{number}.xml", voc_label(Sample(str(number), BOX)))
    return content.getvalue()


@pytest.fixture
def replies(monkeypatch, tmp_path):
    """A list of (status, stated length, body) that a loopback server gives out in turn."""
    queue = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, length, body = queue.pop(0)
            self.send_response(status)
            self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("TFDEFECT_CPLID_URL", f"http://127.0.0.1:{server.server_port}/master.zip")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.chdir(tmp_path)
        yield queue
        server.shutdown()


def test_failures_leave_nothing_and_a_success_is_fetched_once(replies, tmp_path, cache):
    whole, other = archive(tmp_path), archive(tmp_path, ["Other"])
    damaged = whole[:900] + b"XXXX" + whole[904:]
    for reply, message in [
        ((404, 0, b""), "404"),
        ((200, len(whole), whole[:1000]), "not a zip file"),
        ((200, len(whole), damaged), "CRC"),
        ((200, len(other), other), "does not hold Normal_Insulators"),
        ((200, 1 << 40, whole), "above the limit"),
    ]:
        replies.append(reply)
        with pytest.raises(UserError, match=message):
            load_dataset("cplid")
        assert {path.name for path in cache.iterdir()} <= {"cplid.lock"}

    replies.append((200, len(whole), whole))
    for _ in range(2):  # a second request would find no reply
        assert records(load_dataset("cplid")) == {"all": {"0.jpg": BOX, "1.jpg": BOX}}
