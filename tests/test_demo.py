import pytest

from trl_vlm_halluc import load_policy, run_demo
from trl_vlm_halluc.demo import _marked
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.objects import load_vocabulary


def test_the_demo_labels_real_photos_trains_and_says_what_it_shows(tiny_model_dir, tmp_path):
    folder = run_demo(output_dir=tmp_path / "demo", model=tiny_model_dir, total_episodes=8)
    page = " ".join((folder / "demo.html").read_text().split())
    assert all(text in page for text in ("chelsea.png", "cat", "fit, not generalisation", "Rachel Michetti"))
    assert "64 sampled captions" in page and page.count("CHAIRs") == 4
    assert load_policy(folder).has_adapter
    with pytest.raises(InputError, match="already holds a run"):
        run_demo(output_dir=folder)


def test_invented_objects_are_marked_and_markup_stays_text():
    text = _marked("[bold]A dog sits by two cats on a bed.", ["dog", "kite"], load_vocabulary(None), ["bed"])
    assert text.plain == "[bold]A dog sits by two [[cats]] on a bed.\nMissed: kite"
