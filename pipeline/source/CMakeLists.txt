feedline_import(listing libarchive libutf8proc libxxhash)
find_library(csv_library csv REQUIRED) # it has no pkg-config file

feedline_floor(fl_source
    SOURCES classes.c dataset.c fingerprint.c index_cache.c labels.c list.c list_head.c
            list_layout.c listing.c masks.c names.c parallel.c sampler.c shard_file.c
            shard_paths.c shards.c shards_by_folder.c shards_by_key.c spelling.c storage.c subset.c
            table.c tar_index.c tree.c weights.c
    USES fl_support PkgConfig::listing ${csv_library})
