"""Counts the aarch64 instructions that plain C and NEON run, under QEMU. It measures no time.

    scripts/build-arm && python tests/bench/instructions.py PHOTOS

First each kernel on one image, and then all that the daemon does for an image of each preset.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests" / "python"))

from wire_client import WireClient  # noqa: E402

EMULATED = ROOT / "build-arm" / "emulated"
BATCH_SIZE = 8


def count_into(counter):
    """The environment in which QEMU counts into that file."""
    if "-plugin" not in subprocess.check_output(["qemu-aarch64", "--help"], text=True):
        sys.exit("This QEMU takes no plugins, so it cannot count. That of Debian 12 does.")
    plugin, source = counter.with_suffix(".so"), ROOT / "tests/arm/count_instructions.c"
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", plugin], check=True)
    counter.write_bytes(bytes(8))
    return os.environ | {"QEMU_PLUGIN": f"{plugin},counter={counter}"}


@contextlib.contextmanager
def emulated_daemon(arguments, environment):
    """Gives a client of a new daemon, whose cache folder is empty."""
    with tempfile.TemporaryDirectory() as folder:
        endpoint = f"ipc://{folder}/socket"
        command = [EMULATED / "feedline", "serve", *arguments, "--bind", endpoint, "--threads", "1"]
        environment = environment | {"XDG_CACHE_HOME": folder}
        with subprocess.Popen(
            command, env=environment, stderr=subprocess.PIPE, text=True
        ) as daemon:
            try:
                log = ""
                while "serving on" not in log:
                    log += daemon.stderr.readline() or sys.exit(log)
                with WireClient(endpoint) as client:
                    client.socket.rcvtimeo = 600_000
                    yield client
            finally:
                daemon.terminate()


def count_epoch(client, epoch, length, counter):
    """The instructions for each image."""
    before = int.from_bytes(counter.read_bytes(), sys.byteorder)
    for start in range(0, length, BATCH_SIZE):
        client.get(start, BATCH_SIZE, epoch=epoch)
    return (int.from_bytes(counter.read_bytes(), sys.byteorder) - before) / length


def count_preset(preset, arguments, counter, environment):
    """The first epoch makes the seek indexes, and the second uses them."""
    flags = [preset, "--data", arguments.folder, "--set", f"batch.size={BATCH_SIZE}"]
    flags += ["--set", f"source.limit={arguments.batches * BATCH_SIZE}"]
    lines = [f"{preset + ', first epoch':44}", f"{preset:44}"]
    for name, disabled in [("c", "neon"), ("neon", "")]:
        with emulated_daemon(flags, environment | {"FEEDLINE_DISABLE": disabled}) as client:
            length = client.hello(shared_memory=True)["length"]
            for epoch in range(2):
                lines[epoch] += f"  {name} {count_epoch(client, epoch, length, counter):9.0f}"
    print(*lines, sep="\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="of JPEG files in class folders")
    parser.add_argument("--presets", nargs="*", default=["imagenet-train", "imagenet-warp"])
    parser.add_argument(
        "--batches", type=int, default=2, help=f"of {BATCH_SIZE} images, in an epoch"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        counter = Path(folder, "counter")
        environment = count_into(counter)
        subprocess.run([EMULATED / "test_variants", "--time", counter], env=environment, check=True)
        for preset in arguments.presets:
            count_preset(preset, arguments, counter, environment)


if __name__ == "__main__":
    main()
