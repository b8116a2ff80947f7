import os
import subprocess
import sys

import pytest
from google.protobuf.wrappers_pb2 import BytesValue

from tfdefect.compile_cache import prune, use_compile_cache

COMPUTE = """
from tfdefect.startup import start_tensorflow
start_tensorflow()
import tensorflow as tf
print(float(tf.function(lambda x: tf.reduce_sum(x * x), jit_compile=True)(tf.range(4.0))))
"""


def test_incomplete_and_old_programs_are_removed(tmp_path):
    whole = BytesValue(value=b"x" * 100).SerializeToString()
    for age, (name, content) in enumerate({"cut": whole[:50], "empty": b"", "new": whole, "old": whole}.items()):
        (tmp_path / f"{name}.pb").write_bytes(content)
        os.utime(tmp_path / f"{name}.pb", (1000 - age, 1000 - age))
    prune(tmp_path, max_bytes=150)
    assert [path.name for path in tmp_path.glob("*.pb")] == ["new.pb"]
    os.truncate(tmp_path / "new.pb", 50)
    prune(tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_other_compiler_flags_get_another_folder(tmp_path, monkeypatch):
    for flags in ("", "--xla_cpu_enable_fast_math=true", ""):
        monkeypatch.setenv("TF_XLA_FLAGS", "")
        monkeypatch.setenv("XLA_FLAGS", flags)
        use_compile_cache(tmp_path)
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.slow
def test_a_program_is_reused_and_a_damaged_one_is_compiled_again(tmp_path):
    def compute():
        environment = os.environ | {"TFDEFECT_XLA_CACHE": str(tmp_path / "with space")}
        assert subprocess.check_output([sys.executable, "-c", COMPUTE], env=environment, text=True).strip() == "14.0"
        (program,) = tmp_path.rglob("*.pb")
        return program, program.stat().st_mtime_ns

    program, written = compute()
    assert compute() == (program, written)
    os.truncate(program, 100)
    assert compute()[0].stat().st_size > 100
