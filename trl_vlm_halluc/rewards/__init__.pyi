from .base import Credit as Credit
from .faithful import FaithfulCaptionReward as FaithfulCaptionReward
from .named import load_rewards as load_rewards
from .paper import ChairReward as ChairReward
from .paper import LengthReward as LengthReward
from .paper import ObjectF1Reward as ObjectF1Reward
