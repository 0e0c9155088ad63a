"""The Parquet container reads a column as the libraries that people use have written it."""

import itertools
import os
import struct
import subprocess

import duckdb
import numpy as np
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import BUILD

BLOCK = 64 << 10


def probe(path):
    """Runs the container on the file's first column."""
    metadata = pq.read_metadata(path)
    command = [BUILD / "tests/parquet_probe", path]
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        chunk = group.column(0)
        command += [chunk.dictionary_page_offset or chunk.data_page_offset]
        command += [chunk.total_compressed_size, group.num_rows, chunk.compression]
        command += [metadata.schema.column(0).max_definition_level]
    return subprocess.run(list(map(str, command)), capture_output=True)


def read(path):
    """Gives the values, and the most bytes that were inflated before any of them."""
    result = probe(path)
    assert (result.returncode, result.stderr) == (0, b"")
    values, most, at = [], 0, 0
    while at < len(result.stdout):
        size, skipped = struct.unpack_from("=2q", result.stdout, at)
        at += 16 + max(size, 0)
        values.append(result.stdout[at - size : at] if size >= 0 else None)
        most = max(most, skipped)
    return values, most


@pytest.fixture(scope="module", params=["distinct", "repeated", "null"])
def values(request):
    """Noise, which writers may decline to compress, and text, with sizes around a block's."""
    rng = np.random.default_rng(0)
    distinct = [rng.bytes(size) for size in rng.integers(1, 2 * BLOCK, 24)]
    distinct += [b"%d," % n * 3000 for n in range(12)] + [b"", None, None, b"x"]
    if request.param == "repeated":  # so that every writer chooses a dictionary
        return [distinct[-n][:300] if distinct[-n] else None for n in rng.integers(1, 20, 3000)]
    return distinct if request.param == "distinct" else [None] * 20


def table_of(values):
    """As Hugging Face stores images. A null is that of the struct and of its member in turn."""
    nulls = itertools.cycle([None, {"bytes": None}])
    images = [next(nulls) if value is None else {"bytes": value} for value in values]
    kind = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    return pa.table({"image": pa.array(images, kind), "label": range(len(values))})


def with_datasets(table, path, **options):
    os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")
    import datasets

    dataset = datasets.Dataset(table)
    if pa.types.is_struct(table["image"].type):
        dataset = dataset.cast_column("image", datasets.Image())
    dataset.to_parquet(path, **options)


def with_polars(table, path, **options):
    polars.from_arrow(table).write_parquet(path, **options)


def with_duckdb(table, path, **options):
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        connection.from_arrow(table).write_parquet(str(path), **options)


WRITERS = {
    "pyarrow": pq.write_table,
    "datasets": with_datasets,
    "polars": with_polars,
    "duckdb": with_duckdb,
}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("is_struct", [False, True])
def test_what_each_library_writes_by_default(tmp_path, values, writer, is_struct):
    table = table_of(values) if is_struct else pa.table({"image": pa.array(values, pa.binary())})
    WRITERS[writer](table, tmp_path / "t.parquet")
    assert read(tmp_path / "t.parquet")[0] == values


@pytest.mark.parametrize("writer", ["pyarrow", "polars", "duckdb"])
def test_snappy_is_read_by_blocks(tmp_path, values, writer):
    WRITERS[writer](table_of(values), tmp_path / "t.parquet", compression="snappy")
    found, most_skipped = read(tmp_path / "t.parquet")
    assert found == values
    assert most_skipped < BLOCK


@pytest.mark.parametrize("codec", ["none", "snappy", "zstd"])
@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("has_dictionary", [False, True])
def test_each_kind_of_page(tmp_path, values, codec, version, has_dictionary):
    """The dictionary fills up, so plain pages follow it in the same row group."""
    pq.write_table(
        table_of(values),
        tmp_path / "t.parquet",
        compression=codec,
        data_page_version=version,
        use_dictionary=has_dictionary,
        dictionary_pagesize_limit=3 * BLOCK,
        data_page_size=3 * BLOCK,
        write_batch_size=3,
        row_group_size=len(values) // 2 - 1,
        write_page_checksum=True,
    )
    assert read(tmp_path / "t.parquet")[0] == values


def test_a_column_that_cannot_be_null(tmp_path):
    schema = pa.schema([pa.field("image", pa.large_binary(), nullable=False)])
    pq.write_table(pa.table([[b"a", b"", b"a", b"bc"]], schema), tmp_path / "t.parquet")
    assert read(tmp_path / "t.parquet")[0] == [b"a", b"", b"a", b"bc"]


@pytest.mark.parametrize(
    ("option", "name"),
    [
        *(("compression", name) for name in ["GZIP", "BROTLI", "LZ4"]),
        *(("column_encoding", name) for name in ["DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY"]),
    ],
)
def test_a_refusal_names_the_cause_and_its_advice_works(tmp_path, option, name):
    old, new = tmp_path / "old.parquet", tmp_path / "new.parquet"
    pq.write_table(pa.table({"image": [b"a", b"b"]}), old, use_dictionary=False, **{option: name})
    result = probe(old)
    assert result.returncode == 1
    assert name in result.stderr.decode()
    assert "pq.write_table(pq.read_table(old), new" in result.stderr.decode()
    pq.write_table(pq.read_table(old), new)
    assert read(new)[0] == [b"a", b"b"]
