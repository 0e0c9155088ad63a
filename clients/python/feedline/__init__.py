"""Fast, exact and reproducible batches of augmented images."""

from feedline import ops
from feedline._convert import ConversionError, ConversionWarning, recipe_from
from feedline._library import DatasetWarning, Error, version
from feedline._loader import Loader
from feedline._results import coco_results

__version__ = version()
__all__ = [
    "ConversionError",
    "ConversionWarning",
    "DatasetWarning",
    "Error",
    "Loader",
    "__version__",
    "coco_results",
    "ops",
    "recipe_from",
]
