#include "pipeline/support/process.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <unistd.h>

int fl_process_start(const fl_process_opts *opts, pid_t *child)
{
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    if (opts->has_own_group) {
        sigset_t none;
        sigemptyset(&none);
        posix_spawnattr_setsigmask(&attributes, &none);
        posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
    }
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    int code = 0;
    for (int i = 0; code == 0 && i < opts->redirection_count; i++) {
        fl_redirection r = opts->redirections[i];
        code = r.from == FL_NULL_DEVICE
                   ? posix_spawn_file_actions_addopen(&files, r.to, "/dev/null", O_RDWR, 0)
                   : posix_spawn_file_actions_adddup2(&files, r.from, r.to);
    }
    if (code == 0)
        code = posix_spawnp(child, opts->program, &files, &attributes, (char **)opts->arguments,
                            opts->environment ? (char **)opts->environment : environ);
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    return code;
}
