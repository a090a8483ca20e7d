from .exporting import export as export
from .generation import Completion as Completion
from .loading import load_policy as load_policy
from .loading import save_policy as save_policy
from .policy import Policy as Policy
from .saved import training_images as training_images
