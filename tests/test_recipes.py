from pathlib import Path

import pytest

from trl_vlm_halluc import read_recipe
from trl_vlm_halluc.errors import InputError

TEXT = "extends: paper_f1\nlearning_rate: 1e-4\nsave_strategy: no\ngroup_baseline: no\ninstructions: [Décris]\n"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_bare_name_is_a_shipped_recipe_unless_a_file_has_it():
    Path("paper_f1").mkdir()
    assert read_recipe("paper_f1") == read_recipe(Path(__file__).parents[1] / "recipes/paper_f1.yaml")
    Path("paper_f1.yaml").write_text("lora_r: 3")
    assert read_recipe("paper_f1.yaml") == {"lora_r": 3}
    assert read_recipe("paper_enhanced")["lora_r"] == 0


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\r\n")]
)
def test_a_recipe_means_what_its_writer_meant(encoding, newline):
    Path("mine.yaml").write_text(TEXT, encoding, newline=newline)
    own = {"learning_rate": 1e-4, "save_strategy": "no", "group_baseline": False, "instructions": ["Décris"]}
    assert read_recipe("mine.yaml") == read_recipe("paper_f1") | own


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"seed: 1\nseed: 2", "sets seed twice"),
        (b"instructions:\n  - A caption:", "instructions has a colon"),
        (b"instructions:\n\t- A", "not valid YAML"),
        (b"", "flag: value"),
        (b"extends: mine.yaml", "extends itself"),
        (b"extends: gone.yaml", "no recipe gone.yaml"),
    ],
)
def test_a_faulty_recipe_is_refused_with_its_cause(content, message):
    Path("mine.yaml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_recipe("mine.yaml")
