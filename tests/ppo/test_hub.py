"""The real Hub client against a server on loopback."""

import base64
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import pytest
import tiny
from training import make_trainer

from trl_vlm_halluc import load_policy
from trl_vlm_halluc.models import training_images
from trl_vlm_halluc.ppo.hub import public_name

TOKEN, COMMIT = "hf_only_for_this_test", "a" * 40


class Hub(BaseHTTPRequestHandler):
    def reply(self, body, status=200, **headers):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def do_POST(self):
        body, url = self.rfile.read(int(self.headers["Content-Length"])), f"{self.server.url}/team/adapter"
        if self.path == "/api/repos/create":
            self.reply({"url": url})
        elif "/preupload/" in self.path:
            files = json.loads(body)["files"]
            self.reply({"files": [{"path": f["path"], "uploadMode": "regular", "shouldIgnore": False} for f in files]})
        elif "/commit/" in self.path:
            assert self.headers["Authorization"] == f"Bearer {TOKEN}"
            for line in map(json.loads, body.splitlines()):
                if line["key"] == "file":
                    self.server.files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
            self.reply({"commitUrl": f"{url}/commit/{COMMIT}", "commitOid": COMMIT})
        else:
            self.reply({})

    def do_GET(self):
        match = re.fullmatch(r"/team/adapter/resolve/\w+/(.+)", self.path)
        if match and (content := self.server.files.get(match[1])):
            self.reply(content, ETag=hashlib.sha256(content).hexdigest(), X_Repo_Commit=COMMIT)
        else:
            self.reply(b"", 404, X_Error_Code="EntryNotFound")

    do_HEAD = do_GET

    def log_message(self, *args):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.files, server.url = {}, f"http://127.0.0.1:{server.server_port}"
    template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", server.url)
    monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub_cache"))
    monkeypatch.setattr("transformers.utils.hub._hf_api", huggingface_hub.HfApi(endpoint=server.url))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()


def test_hub_push_uploads_nothing_private_and_loads_by_id(hub, tiny_model_dir, tmp_path):
    dataset = tiny.dataset(2).remove_columns("image_id").add_column("image_id", ["family/wedding.jpg", "passport.png"])
    settings = {"hub_model_id": "team/adapter", "hub_token": TOKEN, "push_to_hub": True, "save_steps": 2}
    trainer = make_trainer(tiny_model_dir, tmp_path / "run", dataset=dataset, num_virtual_tokens=2, **settings)
    tiny.picture(0).save(tmp_path / "run/photo.png")
    trainer.train()

    names = "README.md critic.safetensors policy.safetensors policy_config.json recipe.json training_images.json"
    assert sorted(hub.files) == names.split()
    for secret in (str(tmp_path.parent), TOKEN, "wedding", "passport"):
        assert not [name for name, content in hub.files.items() if secret.encode() in content]
    assert not [path for path in (tmp_path / "run").rglob("*.*") if TOKEN.encode() in path.read_bytes()]
    assert load_policy("team/adapter", base_model=tiny_model_dir).fingerprint == trainer.policy.fingerprint
    assert [photo["digest"] for photo in training_images("team/adapter")] == trainer.photos.digests

    trainer.push_to_hub(base_model="team/base")
    card = huggingface_hub.ModelCard(hub.files["README.md"].decode())
    assert card.data.base_model == json.loads(hub.files["policy_config.json"])["base_model"] == "team/base"
    assert all(text in card.text for text in ('load_policy("team/adapter")', "| chair_s |", '"kl_coef"'))


def test_hub_name_of_a_cached_snapshot():
    assert public_name("/data/hub/models--team--base/snapshots/0123") == "team/base"
