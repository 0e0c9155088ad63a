/* libzmq aborts when it has no descriptor for a connection to a Unix socket, and spins when it has
 * none for a TCP one. It calls this accept4 in place of the C library's, so the client waits. */
#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <sys/socket.h>

#include "clients/cli/terminal/terminal.h"
#include "pipeline/support/clock.h"

#define LOG_INTERVAL (10 * FL_SECOND)

__attribute__((visibility("default"))) int accept4(int listener, __SOCKADDR_ARG address,
                                                   socklen_t *size, int flags)
{
    static _Atomic int64_t quiet_until;
    int (*real)(int, __SOCKADDR_ARG, socklen_t *, int) = dlsym(RTLD_NEXT, "accept4");
    int connection = real(listener, address, size, flags);
    if (connection >= 0 || errno != EMFILE)
        return connection;
    if (fl_now() >= quiet_until) {
        quiet_until = fl_now() + LOG_INTERVAL;
        fl_log_line(&fl_terminal, "new clients have to wait: too many open files; see ulimit -n");
    }
    fl_sleep(FL_MILLISECOND);
    errno = ENFILE; /* the shortage that libzmq expects */
    return -1;
}
