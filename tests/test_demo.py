import pytest

from trl_vlm_halluc import demo, load_policy, run_demo
from trl_vlm_halluc.demo import ADAPTER, _marked
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.objects import load_vocabulary


def test_the_demo_checks_compares_and_trains_on_real_photos(tiny_model_dir, tmp_path, monkeypatch):
    said = {tiny_model_dir: "A purple kite and a cat.", ADAPTER: "A cat."}
    monkeypatch.setattr(demo, "caption_images", lambda model, data: dict.fromkeys(data["image_id"], said[model]))
    folder = run_demo(output_dir=tmp_path / "demo", model=tiny_model_dir)
    page = " ".join((folder / "demo.html").read_text().split())
    assert all(text in page for text in ("There is a kite. (0.90)", "[[kite]]", "chelsea.png", "Rachel Michetti"))
    assert "CHAIRs 100%" in page and "CHAIRs 80%" in page  # the detector finds the one cat
    assert load_policy(folder).has_adapter and (ADAPTER / "policy.safetensors").is_file()
    with pytest.raises(InputError, match="already holds a run"):
        run_demo(output_dir=folder)


def test_invented_objects_are_marked_and_markup_stays_text():
    text = _marked("[bold]A dog sits by two cats on a bed.", ["dog", "kite"], load_vocabulary(None), ["bed"])
    assert text.plain == "[bold]A dog sits by two [[cats]] on a bed.\nMissed: kite"
