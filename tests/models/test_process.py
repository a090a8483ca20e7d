import subprocess
import sys

PROGRAM = """
import sys
from accelerate.utils import other
from peft import LoraConfig
from peft.tuners.lora import model
from PIL import Image

def state():
    return Image.MAX_IMAGE_PIXELS, model.is_bnb_available, model.is_bnb_4bit_available, other.is_deepspeed_available

before = state()
from trl_vlm_halluc import load_policy

policy = load_policy(sys.argv[1])
policy.add_adapters(LoraConfig())
policy.generate([Image.new("RGB", (40, 40))], ["Please"], 2)
assert state() == before
"""


def test_loading_and_asking_a_model_leaves_other_libraries_as_they_were(tiny_model_dir):
    subprocess.run([sys.executable, "-c", PROGRAM, tiny_model_dir], check=True)
