"""Black-box visual prompt engineering (Woo et al., 2025): mark a picture's objects in the way that suits a model."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
