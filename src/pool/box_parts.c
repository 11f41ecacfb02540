#include "pool/box_parts.h"

#include "base/fd.h"
#include "planner/view.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

static char *add_private(struct sandbox *sandbox, const char *name)
{
    const struct zone *zone = sandbox->pool->zone;
    char *path = mem_printf("%s/%lu/%s", zone->scratch_dir, zone->serial, name);
    plan_add(&sandbox->plan, GRANT_PRIVATE, path);
    return path;
}

/* In memory where there is a private root, and otherwise a private folder of the host's. */
static char *add_folder(struct sandbox *sandbox, const char *path, const char *name)
{
    if (sandbox->plan.settings.level != LEVEL_NAMESPACES)
        return add_private(sandbox, name);
    plan_add(&sandbox->plan, GRANT_MEMORY, path);
    return mem_strdup(path);
}

void sandbox_write_plan(struct sandbox *sandbox)
{
    const struct layout *layout = &sandbox->pool->layout;
    struct zone *zone = sandbox->pool->zone;
    AUTO_FREE char *name = mem_printf("%s-%lu", zone->name, ++zone->serial);
    plan_add(&sandbox->plan, GRANT_NAME, name);
    sandbox->workspace = layout->work_dir ? mem_strdup(layout->work_dir)
                                          : add_folder(sandbox, VIEW_WORKSPACE, "workspace");
    sandbox->home = add_folder(sandbox, layout->home, "home");
    sandbox->shared_memory = add_folder(sandbox, "/dev/shm", "shm");
    sandbox->temp = add_folder(sandbox, "/tmp", "tmp");
    plan_add(&sandbox->plan, GRANT_WORKSPACE, sandbox->workspace);
    if (layout->work_dir)
        sandbox->packages = mem_printf("%s/" VIEW_PACKAGES, layout->work_dir);
    else if (layout->packages)
        sandbox->packages = add_private(sandbox, "packages");
    if (layout->packages)
        plan_add(&sandbox->plan, GRANT_PACKAGES, sandbox->packages);
}

int sandbox_make_stream(const struct sandbox *sandbox, struct order *order, enum order_fd place)
{
    const struct plan_settings *settings = &sandbox->plan.settings;
    bool is_socket = place == FD_CONTROL || place == FD_CHANNEL;
    int ends[2], type = (place == FD_CONTROL ? SOCK_SEQPACKET : SOCK_STREAM) | SOCK_CLOEXEC;
    if ((is_socket ? socketpair(AF_UNIX, type, 0, ends) : pipe2(ends, O_CLOEXEC)) < 0)
        return -1;
    AUTO_FD ours = ends[place == FD_STDIN];
    order->fds[place] = ends[place != FD_STDIN];
    /* Opening /dev/stderr opens the pipe anew, which takes its owner. */
    if (fcntl(ours, F_SETFL, O_NONBLOCK) < 0 ||
        (place == FD_CHANNEL && fd_refuse_rights(ours) < 0) ||
        (!is_socket && settings->switch_user && fchown(ours, settings->uid, settings->gid) < 0))
        return -1;
    return fd_take(&ours);
}
