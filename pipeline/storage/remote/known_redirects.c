#include "pipeline/storage/remote/known_redirects.h"

#include <stdlib.h>
#include <string.h>

#include <xxhash.h>

static uint64_t hash_target(const fl_request *request)
{
    return XXH3_64bits_withSeed(request->target, strlen(request->target),
                                XXH3_64bits(request->bucket, strlen(request->bucket)));
}

static void replace_url(fl_known_redirect *slot, const char *url)
{
    free(slot->url);
    slot->url = url ? strdup(url) : NULL;
}

void fl_known_redirects_recall(fl_known_redirects *known, fl_request *request)
{
    uint64_t hash = hash_target(request);
    const fl_known_redirect *slot = &known->slots[hash % FL_COUNT(known->slots)];
    if (slot->url && slot->target_hash == hash && !request->is_probe && request->end > 0 &&
        (request->redirect = strdup(slot->url)))
        request->recalled = slot->content;
}

bool fl_known_redirects_learn(fl_known_redirects *known, fl_request *request)
{
    if (!request->redirect || request->end == 0)
        return true;
    uint64_t hash = hash_target(request);
    fl_known_redirect *slot = &known->slots[hash % FL_COUNT(known->slots)];
    const fl_content *content = &request->content, *recalled = &request->recalled;
    bool has_content = request->error.status == FL_OK && content->object_size > 0;
    if (recalled->object_size == 0) {
        if (has_content) {
            replace_url(slot, request->redirect);
            slot->target_hash = hash;
            slot->content = *content;
        }
        return true;
    }
    if (has_content && content->object_size == recalled->object_size &&
        content->validator == recalled->validator)
        return true;
    if (slot->target_hash == hash)
        replace_url(slot, NULL);
    return false;
}

void fl_known_redirects_free(fl_known_redirects *known)
{
    for (size_t i = 0; i < FL_COUNT(known->slots); i++)
        replace_url(&known->slots[i], NULL);
}
