#include "pipeline/dataset/remote_listing.h"

#include <stdio.h>
#include <string.h>

#include "pipeline/support/thread.h"
#include "pipeline/support/url.h"

enum { COPIED_BYTES = 8 << 20 };

static fl_status copy_listing(void *source, int descriptor, fl_error *err)
{
    const fl_source_opts *opts = source;
    fl_object object;
    fl_buffer block = {0};
    FL_TRY(fl_storage_open(opts->storage, opts->path, &object, err));
    fl_status status = fl_buffer_resize(&block, COPIED_BYTES, err);
    for (int64_t done = 0; status == FL_OK && block.size == COPIED_BYTES; done += COPIED_BYTES) {
        status = fl_object_read(object, done, block.data, COPIED_BYTES, &block.size, err);
        if (status == FL_OK)
            status = fl_local_write(descriptor, done, fl_buffer_bytes(&block), err);
    }
    fl_buffer_free(&block);
    fl_object_close(object);
    return status;
}

fl_status fl_remote_listing_map(const fl_source_opts *opts, fl_mapped_file *mapping, fl_error *err)
{
    int own = -1;
    if (!opts->run_listing)
        FL_TRY(fl_local_create_in_memory(&own, err));
    int descriptor = opts->run_listing ? opts->run_listing : own;
    fl_status status = fl_local_fill_once(descriptor, copy_listing, (void *)opts, err);
    if (status == FL_OK)
        status = fl_local_map_sealed(descriptor, mapping, err);
    fl_close(&own);
    return status;
}

fl_status fl_listing_check_for_secrets(const fl_listing *view, fl_error *err)
{
    for (int column = 0; column < view->column_count; column++) {
        const fl_listing_column *c = &view->columns[column];
        bool has_names = c->encoding == FL_ENCODING_FILE || c->encoding == FL_ENCODING_MEMBER;
        for (int64_t row = 0; has_names && row < view->size; row++) {
            fl_bytes text = fl_listing_text(view, column, row);
            if (!text.data || !memchr(text.data, ':', text.size))
                continue;
            char name[PATH_MAX];
            snprintf(name, sizeof name, "%.*s", (int)FL_MIN(text.size, sizeof name),
                     (const char *)text.data);
            if (!fl_url_has_secret(name))
                continue;
            fl_url_redact(name);
            return fl_fail(
                err, FL_ERR_VALUE,
                "the URL of %.400s has a signature or a password, which a saved listing "
                "must not hold; give the rows relative names, and the secret to source.path",
                name);
        }
    }
    return FL_OK;
}
