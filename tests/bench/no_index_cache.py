"""Importing this keeps a benchmark's daemons from using seek indexes on disk.

They would fill the user's cache, and what one run left there would speed up the next.
"""

import os

os.environ["FEEDLINE_INDEX_CACHE_SIZE"] = "0"
