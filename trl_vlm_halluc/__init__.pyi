from .data.dataset import load_images as load_images
