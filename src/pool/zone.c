#include "pool/zone.h"

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "planner/view.h"
#include "pool/template.h"
#include "sandbox/keeper.h"
#include "sandbox/process.h"

#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#define PRIVATE_OWN_DIR "/.fumehood"
#define CLEAN_UP_TRIES 50
#define CLEAN_UP_WAIT_MS 10

static bool matches(const struct zone *zone, const char *tenant, const struct layout *layout)
{
    const struct plan *view = &layout->view;
    return !zone->retired && engine_same_name(zone->tenant, tenant) &&
           zone->has_folders == (layout->temp != NULL) &&
           (!zone->has_folders || zone->noexec == !layout->box.settings.exec_workspace) &&
           memcmp((const char *)&zone->view.settings, (const char *)&view->settings,
                  sizeof view->settings) == 0 &&
           zone->view.grants.len == view->grants.len &&
           memcmp(zone->view.grants.data, view->grants.data, view->grants.len) == 0;
}

static bool allows_execution(const char *folder)
{
    struct statvfs info;
    return statvfs(folder, &info) == 0 && !(info.f_flag & ST_NOEXEC);
}

/* At the landlock level our files lie on the host, and two of them are shared objects. */
static char *choose_own_parent(struct zone *zone, const char *temp)
{
    for (enum temp_dir place = 0; place <= TEMP_DIR_RUNTIME; place++) {
        AUTO_FREE char *real =
            zone->engine->exposed & temp_dir_bit(place) ? NULL : temp_dir_resolve(place);
        if (real && allows_execution(real) &&
            (!zone->plan.settings.switch_user || host_is_public(real))) {
            zone->places |= temp_dir_bit(place);
            return mem_take(&real);
        }
    }
    zone->can_map_code = false;
    return mem_strdup(temp);
}

/* The folder that `fumehood setup` mounts noexec serves the policies that ask for that. */
static bool can_use_account_dir(const struct zone *zone)
{
    struct stat info;
    return zone->noexec && zone->plan.settings.level == LEVEL_LANDLOCK &&
           !(zone->engine->exposed & temp_dir_bit(TEMP_DIR_ACCOUNT)) &&
           lstat(HOST_ACCOUNT_DIR, &info) == 0 && S_ISDIR(info.st_mode) &&
           info.st_uid == zone->plan.settings.uid && access(HOST_ACCOUNT_DIR, W_OK) == 0;
}

static void name_folders(struct zone *zone, const struct layout *layout)
{
    const char *temp = layout->temp;
    if (temp) {
        bool in_account = can_use_account_dir(zone);
        zone->places =
            temp_dir_bit(layout->temp_place) | (in_account ? temp_dir_bit(TEMP_DIR_ACCOUNT) : 0);
        zone->scratch_dir = mem_printf("%s/%s", in_account ? HOST_ACCOUNT_DIR : temp, zone->name);
        plan_add(&zone->plan, GRANT_PRIVATE, zone->scratch_dir);
    }
    if (!temp || zone->plan.settings.level == LEVEL_NAMESPACES) {
        zone->own_dir = mem_strdup(PRIVATE_OWN_DIR);
        return;
    }
    AUTO_FREE char *parent = choose_own_parent(zone, temp);
    zone->own_dir = mem_printf("%s/%s-own", parent, zone->name);
    plan_add(&zone->plan, GRANT_PRIVATE, zone->own_dir);
    plan_add(&zone->plan, GRANT_READ, zone->own_dir);
}

static void write_plan(struct zone *zone, const struct layout *layout)
{
    const struct cgroup_home *cgroups = &zone->engine->host.cgroups;
    zone->plan.settings = zone->view.settings;
    litter_name(zone->name);
    plan_add(&zone->plan, GRANT_NAME, zone->name);
    plan_add_data(&zone->plan, GRANT_CGROUPS, "",
                  (struct bytes){(const char *)cgroups, sizeof *cgroups});
    name_folders(zone, layout);
    struct grant grant;
    PLAN_EACH (&zone->view, grant) {
        AUTO_FREE char *path = path_absolute(zone->own_dir, grant.path);
        plan_add_grant(&zone->plan, &(struct grant){grant.kind, path, grant.data, grant.lent});
        if (!zone->can_map_code && strcmp(grant.path, VIEW_NATIVE) == 0)
            plan_add_data(&zone->plan, GRANT_MODULE, VIEW_NATIVE, grant.data);
    }
}

static void zone_free(struct zone *zone)
{
    TAILQ_REMOVE(&zone->engine->zones, zone, link);
    fd_close(&zone->keeper_fd);
    free(zone->tenant);
    free(zone->own_dir);
    free(zone->scratch_dir);
    plan_free(&zone->plan);
    plan_free(&zone->view);
    path_watch_free(&zone->stamp);
    free(zone);
}

static void reap_keeper(struct zone *zone)
{
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(zone->keeper, &status, 0));
    zone->keeper = 0;
    /* It cleans up after itself, unless it was killed. */
    for (int tries = 0; status != 0 && !litter_remove(&zone->plan) && tries < CLEAN_UP_TRIES;
         tries++)
        poll(NULL, 0, CLEAN_UP_WAIT_MS);
}

static void on_keeper_gone(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct zone *zone = context;
    reap_keeper(zone);
    engine_close_event(&zone->keeper_gone);
    zone_retire(zone);
}

/* Returns its pidfd. */
static int start_keeper(struct zone *zone, struct err *err)
{
    struct engine *engine = zone->engine;
    zone->keeper = engine->early_keeper;
    zone->keeper_fd = fd_take(&engine->early_keeper_fd);
    int rc = zone->keeper_fd >= 0 ? 0 : keeper_start(&zone->keeper_fd, &zone->keeper, err);
    if (rc < 0)
        return rc;
    if ((rc = keeper_brief(zone->keeper_fd, &zone->plan, err)) == 0 &&
        (rc = process_open(zone->keeper)) < 0)
        rc = err_sys(err, "watch a helper process");
    if (rc < 0) {
        fd_close(&zone->keeper_fd);
        reap_keeper(zone);
    }
    return rc;
}

static int zone_start(struct engine *engine, const char *tenant, const struct layout *layout,
                      struct zone **out, struct err *err)
{
    struct zone *zone = mem_alloc(sizeof *zone);
    *zone = (struct zone){
        .engine = engine,
        .tenant = mem_strdup(tenant),
        .plan = plan_new(),
        .view = plan_copy(&layout->view),
        .has_folders = layout->temp != NULL,
        .noexec = !layout->box.settings.exec_workspace,
        .can_map_code = true,
        .keeper_fd = -1,
    };
    TAILQ_INIT(&zone->templates);
    TAILQ_INSERT_HEAD(&engine->zones, zone, link);
    write_plan(zone, layout);
    int process = start_keeper(zone, err), rc = process < 0 ? process : 0;
    if (rc < 0) {
        zone_free(zone);
        return rc;
    }
    zone->keeper_gone = engine_event(engine, process, EV_READ, on_keeper_gone, zone);
    event_add(zone->keeper_gone, NULL);
    strlist_add_all(&zone->stamp.identities, &layout->view_watch.identities);
    strlist_add_all(&zone->stamp.contents, &layout->view_watch.contents);
    path_watch_take(&zone->stamp);
    *out = zone;
    return 0;
}

int zone_get(struct engine *engine, const char *tenant, const struct layout *layout,
             struct zone **out, struct err *err)
{
    struct zone *zone;
    TAILQ_FOREACH (zone, &engine->zones, link)
        if (matches(zone, tenant, layout))
            break;
    int rc = zone && zone_is_current(zone) ? 0 : zone_start(engine, tenant, layout, &zone, err);
    if (rc < 0 || !zone)
        return rc;
    zone->references++;
    zone->used_ms = clock_ms();
    *out = zone;
    return 0;
}

static void end_if_unused(struct zone *zone)
{
    if (zone->references || !zone->retired)
        return;
    fd_close(&zone->keeper_fd);
    if (!zone->keeper)
        zone_free(zone);
}

void zone_release(struct zone *zone)
{
    if (!zone)
        return;
    zone->references--;
    end_if_unused(zone);
}

bool zone_is_current(struct zone *zone)
{
    if (zone->retired)
        return false;
    zone->used_ms = clock_ms();
    if (path_watch_holds(&zone->stamp))
        return true;
    zone_retire(zone);
    return false;
}

void zone_retire(struct zone *zone)
{
    zone->retired = true;
    while (!TAILQ_EMPTY(&zone->templates))
        template_retire(TAILQ_FIRST(&zone->templates));
    event_active(zone->engine->restock, 0, 0); /* which lets go of its pools */
    end_if_unused(zone);
}

int zone_send(struct zone *zone, const struct order *order, struct err *err)
{
    int rc = order_send(zone->keeper_fd, order, err);
    if (rc == -EPIPE || rc == -ECONNRESET)
        zone_retire(zone);
    return rc;
}

void zone_retire_idle(struct engine *engine, uint64_t idle_ms)
{
    for (struct zone *zone = TAILQ_FIRST(&engine->zones), *next; zone; zone = next) {
        next = TAILQ_NEXT(zone, link);
        if (clock_ms() - zone->used_ms >= idle_ms)
            zone_retire(zone);
        else
            template_retire_idle(zone, idle_ms);
    }
}

/* Taking namespaces apart is slow, and a command that has its answer need not see it done. */
static bool may_leave_early(const struct zone *zone)
{
    const struct engine *engine = zone->engine;
    return !engine->options.warm && engine->namespaces_work && !zone->has_folders;
}

void zone_end_all(struct engine *engine)
{
    if (engine->early_keeper_fd >= 0) {
        fd_close(&engine->early_keeper_fd);
        TEMP_FAILURE_RETRY(waitpid(engine->early_keeper, NULL, 0));
    }
    zone_retire_idle(engine, 0);
    while (!TAILQ_EMPTY(&engine->zones)) {
        struct zone *zone = TAILQ_FIRST(&engine->zones);
        engine_close_event(&zone->keeper_gone);
        if (!may_leave_early(zone))
            reap_keeper(zone);
        zone_free(zone);
    }
}
