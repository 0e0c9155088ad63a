#include "testing.h"

#include <msgpack.h>

#include "pipeline/protocol/endpoint.h"
#include "pipeline/protocol/message.h"
#include "stages/random/rng.h"

static fl_error err;

static fl_buffer encoded_batch(void)
{
    static fl_manifest manifest;
    manifest = (fl_manifest){0};
    assert_ok(fl_manifest_append(&manifest, "images", FL_FLOAT16, &(fl_shape){2, {3, 5}}, &err));
    assert_ok(fl_manifest_append(&manifest, "labels", FL_INT64, &(fl_shape){1, {3}}, &err));
    fl_buffer bytes = {0};
    fl_message batch = {.type = FL_BATCH, .id = 300, .slot = true, .manifest = &manifest};
    assert_ok(fl_message_encode(&batch, &bytes, &err));
    return bytes;
}

static void a_message_survives_the_round_trip(void **state)
{
    (void)state;
    fl_buffer bytes = encoded_batch();
    fl_arena arena = {0};
    fl_message message;
    assert_ok(fl_message_decode(fl_buffer_bytes(&bytes), &arena, &message, &err));
    assert_true(message.type == FL_BATCH && message.id == 300 && message.slot);
    const fl_manifest_entry *labels = &message.manifest->tensors[1];
    assert_string_equal(labels->name, "labels");
    assert_true(labels->offset == 64 && labels->bytes == 24 && message.manifest->bytes == 88);
    fl_arena_free(&arena);
    fl_buffer_free(&bytes);
}

static void a_damaged_reply_never_points_outside_its_buffer(void **state)
{
    (void)state;
    fl_buffer bytes = encoded_batch();
    fl_arena arena = {0};
    fl_message message;
    for (size_t at = 0; at < bytes.size; at++) {
        assert_int_equal(fl_message_decode((fl_bytes){bytes.data, at}, &arena, &message, &err),
                         FL_ERR_PROTOCOL);
        for (int change = 0; change < 256; change++) {
            bytes.data[at]++;
            fl_arena_reset(&arena);
            if (fl_message_decode(fl_buffer_bytes(&bytes), &arena, &message, &err) != FL_OK ||
                message.type != FL_BATCH)
                continue;
            for (int i = 0; i < message.manifest->count; i++) {
                const fl_manifest_entry *entry = &message.manifest->tensors[i];
                assert_true(entry->offset + entry->bytes <= message.manifest->bytes);
            }
        }
    }
    fl_arena_free(&arena);
    fl_buffer_free(&bytes);
}

/* Counts stay small here, so that msgpack-c can be the judge. */
static void the_precheck_agrees_with_msgpack(void **state)
{
    (void)state;
    fl_rng rng = fl_rng_at((fl_draw_key){0}, 0);
    for (int type = 0; type < 256; type++) {
        int sound = 0;
        for (int trial = 0; trial < 400; trial++) {
            uint8_t bytes[40] = {(uint8_t)type};
            bytes[fl_rng_int(&rng, type == 0xdd || type == 0xdf ? 4 : 1, 4)] = trial % 3;
            size_t size = (size_t)trial % (sizeof bytes + 1), used = 0;
            msgpack_unpacked value;
            msgpack_unpacked_init(&value);
            bool whole =
                msgpack_unpack_next(&value, (char *)bytes, size, &used) > 0 && used == size;
            msgpack_unpacked_destroy(&value);
            assert_int_equal(fl_msgpack_is_well_formed((fl_bytes){bytes, size}), whole);
            sound += whole;
        }
        assert_int_equal(sound == 0, type == 0xc1);
    }
    assert_false(fl_msgpack_is_well_formed((fl_bytes){(const uint8_t *)"\xdd\xff\xff\xff\xff", 5}));
}

static bool is_local(const char *text)
{
    fl_endpoint endpoint;
    assert_ok(fl_endpoint_parse(text, &endpoint, &err));
    return fl_endpoint_is_local(&endpoint);
}

static void only_loopback_counts_as_local(void **state)
{
    (void)state;
    assert_true(is_local("ipc://x") && is_local("tcp://127.0.0.2:*"));
    assert_true(is_local("tcp://localhost:1") && is_local("tcp://[::1]:1"));
    assert_false(is_local("tcp://*:1") || is_local("tcp://0.0.0.0:1") || is_local("tcp://eth0:1"));
    assert_false(is_local("tcp://127.0.0.1.example:1") || is_local("tcp://localhost.example:1"));

    fl_endpoint endpoint;
    char long_path[200] = "ipc://";
    memset(long_path + 6, 'x', 108);
    assert_fails(fl_endpoint_parse(long_path, &endpoint, &err), FL_ERR_VALUE, "107 bytes");
    assert_fails(fl_endpoint_parse("ipc://@name", &endpoint, &err), FL_ERR_VALUE, "a file");
    assert_fails(fl_endpoint_parse("tcp://host", &endpoint, &err), FL_ERR_VALUE, "HOST:PORT");
    assert_fails(fl_endpoint_parse("tcp://host:70000", &endpoint, &err), FL_ERR_VALUE, "PORT");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_message_survives_the_round_trip),
        cmocka_unit_test(a_damaged_reply_never_points_outside_its_buffer),
        cmocka_unit_test(the_precheck_agrees_with_msgpack),
        cmocka_unit_test(only_loopback_counts_as_local),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
