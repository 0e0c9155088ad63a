#include "clients/cli/command.h"
#include "clients/cli/terminal/terminal.h"
#include "pipeline/protocol/keys.h"

typedef struct {
    const char *client;
} keygen_flags;

static const fl_flag flags[] = {
    FL_FLAG(keygen_flags, client, TEXT, .value = "NEW",
            .help = "allow one more client of DIR's daemon, and write its keys to this folder"),
    {0},
};

static fl_status run(const void *flag_values, const fl_operands *operands, fl_error *err)
{
    const char *folder = operands->at->recipe;
    const char *client = ((const keygen_flags *)flag_values)->client;
    FL_TRY(client ? fl_keys_add_client(folder, client, err) : fl_keys_generate(folder, err));
    fl_print("Daemon:  feedline serve RECIPE --bind 'tcp://*:5555' --keys %s", folder);
    fl_print("Trainer: feedline.Loader(RECIPE, endpoint=\"tcp://HOST:5555\", keys=\"%s\")",
             client ? client : folder);
    fl_print("A trainer's host needs only server.pub and client.key.");
    return FL_OK;
}

const fl_command fl_command_keygen = {
    .name = "keygen",
    .operands = "DIR",
    .summary = "Make CURVE keys for a daemon and one client, so that other hosts can connect.",
    .min_operands = 1,
    .max_operands = 1,
    .flags = flags,
    .flags_size = sizeof(keygen_flags),
    .run = run,
};
