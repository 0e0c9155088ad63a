"""The command line of the benchmarks that store copies of some photographs."""

import argparse
from pathlib import Path


def make_parser(description, photos):
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--photos", type=int, default=photos, help="how many copies to store")
    parser.add_argument("--rounds", type=int, default=3)
    return parser


def parse(parser):
    """Returns the arguments, and the JPEG files in the folder's classes."""
    arguments = parser.parse_args()
    photos = sorted(arguments.folder.glob("*/*.[jJ][pP]*[gG]"))
    if not photos:
        parser.error(f"{arguments.folder} has no JPEG files in class folders")
    return arguments, photos
