/* The program that holds OpenSSL. Its name, argv[0], says what it is to be. */
#include "base/codec.h"
#include "egress/authority.h"
#include "egress/proxy.h"
#include "egress/tls_bridge.h"
#include "tls/authority_maker.h"
#include "tls/bridge.h"
#include "tls/inspection.h"

#include <openssl/ssl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>

static int inspecting_proxy_main(int argc, char **argv)
{
    return proxy_main(argc, argv, &inspection_kind);
}

static const struct role {
    const char *name;
    int (*main)(int argc, char **argv);
} roles[] = {
    {PROXY_PROCESS_NAME, inspecting_proxy_main},
    {AUTHORITY_PROCESS_NAME, authority_maker_main},
    {TLS_BRIDGE_NAME, bridge_main},
};

static int play(const struct role *role, int argc, char **argv)
{
    prctl(PR_SET_NAME, role->name);
    signal(SIGPIPE, SIG_IGN);
    /* With no configuration, there is no provider but the one that is built in. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || codec_init() < 0 ||
        !OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, NULL)) {
        err_log("%s can't start OpenSSL", role->name);
        return 1;
    }
    return role->main(argc, argv);
}

int main(int argc, char **argv)
{
    for (size_t i = 0; argc > 0 && i < COUNT_OF(roles); i++)
        if (strcmp(argv[0], roles[i].name) == 0)
            return play(&roles[i], argc, argv);
    err_log("this program is for fumehood's own use");
    return 1;
}
