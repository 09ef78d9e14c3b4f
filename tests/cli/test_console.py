import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from gatewise.cli.rendering.console import print_json

GATEWISE = [sys.executable, "-m", "gatewise"]


def test_print_json_converts_non_finite_numbers_to_null(capsys):
    print_json({"absent": None, "values": np.array([1, np.nan]), "nested": {np.int64(1): (np.float32("inf"),)}})
    assert json.loads(capsys.readouterr().out) == {"values": [1, None], "nested": {"1": [None]}}


@pytest.fixture
def data(working_directory):
    np.savez("data.npz", X=np.arange(24.0).reshape(4, 6), y=["左", "右"] * 2)


@pytest.mark.usefixtures("data")
class TestSubprocess:
    def test_closed_pipe_prints_no_error(self):
        reader, writer = os.pipe()
        os.close(reader)
        with open(writer, "wb") as pipe:
            assert subprocess.run([*GATEWISE, "inspect", "data.npz"], stdout=pipe, stderr=subprocess.PIPE).stderr == b""

    def test_unencodable_label_is_escaped(self):
        environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
        assert rb"\u5de6" in subprocess.check_output([*GATEWISE, "inspect", "data.npz"], env=environment)

    @pytest.mark.skipif(sys.platform == "win32", reason="Windows sends Ctrl-C to a whole console")
    def test_interrupt_prints_no_traceback_and_writes_no_model(self):
        with subprocess.Popen(
            [*GATEWISE, "train", "data.npz", "--epochs", "1000000", "-o", "model.gw"],
            stderr=subprocess.PIPE,
            env=os.environ | {"TTY_COMPATIBLE": "1", "FORCE_COLOR": "1", "TERM": "xterm"},
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job ignores it.
        ) as process:
            stderr_bytes = b""
            while b"loss" not in stderr_bytes and (chunk := process.stderr.read1()):
                stderr_bytes += chunk
            process.send_signal(signal.SIGINT)
            stderr_bytes += process.communicate(timeout=60)[1]
        assert process.returncode == 130
        assert b"Traceback" not in stderr_bytes
        assert os.listdir() == ["data.npz"]
