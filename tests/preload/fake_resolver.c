/* Answers every lookup of a name itself, so that no name server is asked. "v6.test" is ::1,
 * "both.test" is that and 127.0.0.1, "slow.test" never returns, and no other name exists. */
#include <dlfcn.h>
#include <netdb.h>
#include <string.h>
#include <unistd.h>

__attribute__((visibility("default"))) int getaddrinfo(const char *name, const char *service,
                                                       const struct addrinfo *hints,
                                                       struct addrinfo **found)
{
    int (*real)(const char *, const char *, const struct addrinfo *, struct addrinfo **) =
        dlsym(RTLD_NEXT, "getaddrinfo");
    struct addrinfo numeric = hints ? *hints : (struct addrinfo){0};
    numeric.ai_flags |= AI_NUMERICHOST;
    while (name && strcmp(name, "slow.test") == 0)
        pause();
    if (name && strcmp(name, "v6.test") == 0)
        return real("::1", service, &numeric, found);
    if (name && strcmp(name, "both.test") == 0) /* no name means both loopback addresses */
        return real(NULL, service ? service : "0", &numeric, found);
    return real(name, service, &numeric, found);
}
