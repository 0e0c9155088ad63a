"""Fast, exact and reproducible batches of augmented images."""

from feedline import ops
from feedline._library import DatasetWarning, Error, version
from feedline._loader import Loader
from feedline._results import coco_results

__version__ = version()
__all__ = ["DatasetWarning", "Error", "Loader", "__version__", "coco_results", "ops"]
