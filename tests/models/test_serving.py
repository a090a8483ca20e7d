"""Export, serve and evaluate, with the real `transformers serve` on loopback."""

import base64
import json
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import tiny
from oracle import ADAPTERS, adapted_policy

from trl_vlm_halluc.cli.main import main
from trl_vlm_halluc.clients.api import encode_jpeg
from trl_vlm_halluc.models import save_policy


@contextmanager
def served(model, log):
    with socket.create_server(("127.0.0.1", 0)) as free:
        host, port = free.getsockname()
    command = f"-m transformers.cli.transformers serve {model} --host {host} --port {port} --device cpu"
    with (
        log.open("w") as output,
        subprocess.Popen([sys.executable, *command.split()], stdout=output, stderr=output) as server,
    ):
        try:
            for _ in range(1200):
                assert server.poll() is None, log.read_text()
                with suppress(ConnectionRefusedError), socket.create_connection((host, port)):
                    break
                time.sleep(0.5)
            yield f"http://{host}:{port}/v1"
        finally:
            server.kill()


def test_a_served_export_writes_the_runs_captions(tiny_model_dir, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    save_policy(adapted_policy(tiny_model_dir, ADAPTERS["both"]), "run")
    assert main(["export", "run", "--output_dir", "exported"]) == 0
    for folder in ("photos", "as_sent"):
        (tmp_path / folder).mkdir()
    for seed in range(3):  # a server gets a JPEG, and random weights notice the difference
        tiny.picture(seed).save(f"photos/{seed}.jpg")
        (tmp_path / f"as_sent/{seed}.jpg").write_bytes(base64.b64decode(encode_jpeg(f"photos/{seed}.jpg")))

    def captions(flags):
        assert main(f"caption {flags} --max_new_tokens 8 --no-whole_sentences --output out.jsonl".split()) == 0
        rows = (tmp_path / "out.jsonl").read_text().split("\n")[:-1]
        (tmp_path / "out.jsonl").unlink()
        return [json.loads(row)["caption"] for row in rows]

    local = captions("--model_name_or_path run --images as_sent")
    with served("exported", tmp_path / "server.log") as url:
        assert captions(f"--model_name_or_path openai:exported --base_url {url} --images photos") == local
    assert len(local) == 3 and local != captions(f"--model_name_or_path {tiny_model_dir} --images as_sent")
