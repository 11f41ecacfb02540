#include "base/path.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/jobcontrol.h"
#include "cli/options.h"
#include "cli/output.h"
#include "e2b/door.h"
#include "server/server.h"

#include <unistd.h>

#define AT(field) offsetof(struct server_options, field)
static const struct flag flags[] = {
    {"listen", 0, FLAG_LIST, AT(listen), "ADDRESS", "unix:PATH or HOST:PORT; may be repeated"},
    {"config", 0, FLAG_TEXT, AT(config_file), "FILE", "tenants, quotas and policy defaults"},
    {"replica-address", 0, FLAG_TEXT, AT(replica_address), "HOST:PORT",
     "where other replicas reach this one, so that they can pass on its sessions' requests"},
    {"e2b", 0, FLAG_SWITCH, AT(e2b), NULL, "also serve programs that use E2B's SDKs"},
    {"private", 0, FLAG_SWITCH, AT(private), NULL,
     "serve only the parent process, which states the policy in each request, until standard "
     "input ends; this is how the Python client starts its engine"},
    {0},
};
#undef AT

static const struct usage usage = {
    .name = "serve",
    .about = "Runs code for clients over HTTP, with sandboxes kept ready. A request may tighten "
             "the server's policy, never loosen it.\n"
             "Without tenants, it listens only on a Unix socket that is its owner's alone. TCP "
             "needs tenants, with tokens from `fumehood token`.\n"
             "SIGHUP reloads the configuration and replaces templates and pools. SIGTERM fails "
             "/readyz, finishes the runs that were admitted, and exits.",
    .examples = "fumehood serve --listen unix:fumehood.sock\n"
                "fumehood serve --profile strict --listen unix:fumehood.sock\n"
                "fumehood serve --config service.yaml --listen 127.0.0.1:8080\n",
    .groups = OPTIONS_POLICY,
    .flags = flags,
};

/* The client made the folder for the socket, and may have been killed since. */
static void remove_private_folder(const char *address)
{
    AUTO_FREE char *folder = path_parent(address + sizeof "unix:" - 1);
    rmdir(folder);
}

static int serve(const struct server_options *options)
{
    struct server *server;
    struct err err;
    if (server_new(options, &server, &err) < 0)
        return output_error(&err);
    int status = options->private ? output_bytes(bytes_of("ready\n")) : 0;
    if (status == 0)
        server_run(server);
    server_free(server);
    if (options->private)
        remove_private_folder(options->listen.items[0]);
    return status;
}

static int check_and_serve(const struct options *options, struct server_options *own)
{
    if (!own->listen.count)
        return options_refuse(&usage, "give --listen unix:PATH or --listen HOST:PORT");
    if (own->private && (own->listen.count > 1 || !text_starts(own->listen.items[0], "unix:")))
        return options_refuse(&usage, "--private listens on one Unix socket");
    if (own->private && (own->config_file || own->e2b || own->replica_address || options->profile ||
                         options->policy_file || options->settings.count))
        return options_refuse(&usage, "--private takes no option but --listen");
    own->flags = options_sources(options);
    jobcontrol_block(true);
    return serve(own);
}

int command_serve(int argc, char **argv)
{
    struct server_options own = {.e2b_protocol = &e2b_door};
    AUTO_OPTIONS options = {0};
    int status = options_parse(&usage, argc, argv, &options, &own);
    if (status == OPTIONS_PARSED)
        status = check_and_serve(&options, &own);
    strlist_free(&own.listen);
    return status;
}
