#include "pool/zone.h"

#include "base/buf.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "guest/shim/top.h"
#include "planner/view.h"
#include "pool/keeper_link.h"
#include "sandbox/litter.h"

#include <fcntl.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define PRIVATE_OWN_DIR "/.fumehood"
/* For each tenant, so that none can push out another's. */
#define ZONES_MAX 16

struct zones {
    struct zones_options options;
    TAILQ_HEAD(, zone) all;
    temp_dir_set exposed;
    bool may_leave;
    struct keeper_link *early_keeper; /* started while the first zone is still being planned */
};

struct zone {
    TAILQ_ENTRY(zone) link;
    struct zones *zones;
    unsigned references;
    int users;
    bool retired;
    uint64_t used_ms;

    char *tenant;
    struct plan plan;
    struct plan view;
    bool has_folders;
    bool noexec;
    struct path_watch watch;

    char name[LITTER_NAME_SIZE];
    char *own_dir;
    char *scratch_dir;
    temp_dir_set places; /* where those two lie */
    bool can_map_code;
    unsigned long serial;

    struct keeper_link *keeper;
    bool keeper_gone;
};

static bool matches(const struct zone *zone, const char *tenant, const struct layout *layout)
{
    const struct plan *view = &layout->view;
    return !zone->retired && text_same(zone->tenant, tenant) &&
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
    for (enum temp_dir place = 0; place < TEMP_DIR_CHOICES; place++) {
        AUTO_FREE char *real =
            zone->zones->exposed & temp_dir_bit(place) ? NULL : temp_dir_resolve(place);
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
    return zone->noexec && !plan_traits(&zone->plan)->private_root &&
           !(zone->zones->exposed & temp_dir_bit(TEMP_DIR_ACCOUNT)) &&
           lstat(HOST_ACCOUNT_DIR, &info) == 0 && S_ISDIR(info.st_mode) &&
           info.st_uid == zone->plan.settings.uid && access(HOST_ACCOUNT_DIR, W_OK) == 0;
}

/* Where we can't tell them all there is no list, and a run's listing fails. */
static void add_top_names(struct zone *zone)
{
    AUTO_BUF names = buf_with_max(64 * KIB);
    AUTO_DIR top = fd_open_dir(AT_FDCWD, "/");
    int rc = top ? 0 : -1;
    for (struct dirent *entry; rc == 0 && (entry = readdir(top));)
        rc = buf_add(&names, entry->d_name, strlen(entry->d_name) + 1);
    AUTO_FREE char *path = path_absolute(zone->own_dir, SHIM_TOP_NAMES);
    if (rc == 0)
        plan_add_data(&zone->plan, GRANT_FILE, path, buf_bytes(&names));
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
    if (!temp || plan_traits(&zone->plan)->private_root) {
        zone->own_dir = mem_strdup(PRIVATE_OWN_DIR);
        return;
    }
    AUTO_FREE char *parent = choose_own_parent(zone, temp);
    zone->own_dir = mem_printf("%s/%s-own", parent, zone->name);
    plan_add(&zone->plan, GRANT_PRIVATE, zone->own_dir);
    plan_add(&zone->plan, GRANT_READ, zone->own_dir);
    add_top_names(zone);
}

static void write_plan(struct zone *zone, const struct layout *layout)
{
    const struct cgroup_home *cgroups = &zone->zones->options.host->cgroups;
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
    TAILQ_REMOVE(&zone->zones->all, zone, link);
    keeper_link_free(zone->keeper, !zone->has_folders && zone->zones->may_leave);
    free(zone->tenant);
    free(zone->own_dir);
    free(zone->scratch_dir);
    plan_free(&zone->plan);
    plan_free(&zone->view);
    path_watch_free(&zone->watch);
    free(zone);
}

static void end_if_unused(struct zone *zone)
{
    if (zone->references || !zone->retired)
        return;
    keeper_link_hang_up(zone->keeper);
    if (zone->keeper_gone)
        zone_free(zone);
}

void zone_retire(struct zone *zone)
{
    const struct zones_options *options = &zone->zones->options;
    zone->retired = true;
    options->retired(options->context);
    end_if_unused(zone);
}

static void on_keeper_gone(void *context)
{
    struct zone *zone = context;
    zone->keeper_gone = true;
    zone_retire(zone);
}

static void make_room(struct zones *zones, const char *tenant)
{
    unsigned count = 0;
    struct zone *zone, *oldest = NULL;
    TAILQ_FOREACH (zone, &zones->all, link) {
        if (zone->retired || !text_same(zone->tenant, tenant))
            continue;
        count++;
        oldest = !oldest || zone->used_ms < oldest->used_ms ? zone : oldest;
    }
    if (count >= ZONES_MAX)
        zone_retire(oldest);
}

static int zone_start(struct zones *zones, const char *tenant, const struct layout *layout,
                      struct zone **out, struct err *err)
{
    make_room(zones, tenant);
    struct zone *zone = mem_alloc(sizeof *zone);
    *zone = (struct zone){
        .zones = zones,
        .tenant = mem_strdup(tenant),
        .plan = plan_new(),
        .view = plan_copy(&layout->view),
        .has_folders = layout->temp != NULL,
        .noexec = !layout->box.settings.exec_workspace,
        .can_map_code = true,
        .keeper = mem_take(&zones->early_keeper),
    };
    TAILQ_INSERT_HEAD(&zones->all, zone, link);
    write_plan(zone, layout);
    int rc = zone->keeper ? 0
                          : keeper_link_start(zones->options.events, zones->options.workers,
                                              &zone->keeper, err);
    if (rc == 0)
        rc = keeper_link_brief(zone->keeper, &zone->plan, on_keeper_gone, zone, err);
    if (rc < 0) {
        zone_free(zone);
        return rc;
    }
    strlist_add_all(&zone->watch.identities, &layout->view_watch.identities);
    strlist_add_all(&zone->watch.contents, &layout->view_watch.contents);
    path_watch_take(&zone->watch);
    *out = zone;
    return 0;
}

int zone_get(struct zones *zones, const char *tenant, const struct layout *layout,
             struct zone **out, struct err *err)
{
    struct zone *zone;
    TAILQ_FOREACH (zone, &zones->all, link)
        if (matches(zone, tenant, layout))
            break;
    int rc = zone && zone_is_current(zone) ? 0 : zone_start(zones, tenant, layout, &zone, err);
    if (rc < 0 || !zone)
        return rc;
    zone->used_ms = clock_ms();
    *out = zone_hold(zone);
    return 0;
}

struct zone *zone_hold(struct zone *zone)
{
    zone->references++;
    return zone;
}

void zone_release(struct zone *zone)
{
    if (!zone)
        return;
    zone->references--;
    end_if_unused(zone);
}

void zone_count_user(struct zone *zone, int change)
{
    zone->users += change;
}

bool zone_is_retired(const struct zone *zone)
{
    return zone->retired;
}

bool zone_is_current(struct zone *zone)
{
    if (zone->retired)
        return false;
    zone->used_ms = clock_ms();
    if (!keeper_link_is_closed(zone->keeper) && path_watch_holds(&zone->watch))
        return true;
    zone_retire(zone);
    return false;
}

bool zone_is_broken(const struct zone *zone)
{
    return keeper_link_is_broken(zone->keeper);
}

const char *zone_own_dir(const struct zone *zone)
{
    return zone->own_dir;
}

bool zone_can_map_code(const struct zone *zone)
{
    return zone->can_map_code;
}

const char *zone_scratch_dir(const struct zone *zone)
{
    return zone->scratch_dir;
}

char *zone_name_plan(struct zone *zone, struct plan *plan)
{
    AUTO_FREE char *name = mem_printf("%s-%lu", zone->name, ++zone->serial);
    plan_add(plan, GRANT_NAME, name);
    return zone->scratch_dir ? mem_printf("%s/%lu", zone->scratch_dir, zone->serial) : NULL;
}

int zone_send(struct zone *zone, struct order *order, struct err *err)
{
    int rc = keeper_link_send(zone->keeper, order, err);
    if (rc == -EPIPE || rc == -ECONNRESET)
        zone_retire(zone);
    return rc;
}

struct zones *zones_new(const struct zones_options *options)
{
    struct zones *zones = mem_alloc(sizeof *zones);
    zones->options = *options;
    TAILQ_INIT(&zones->all);
    if (options->one_shot)
        keeper_link_start(options->events, options->workers, &zones->early_keeper, NULL);
    return zones;
}

void zones_free(struct zones *zones, bool may_leave)
{
    zones->may_leave = may_leave;
    keeper_link_free(zones->early_keeper, false);
    zones_retire_idle(zones, 0);
    workers_finish(zones->options.workers);
    for (struct zone *zone = TAILQ_FIRST(&zones->all), *next; zone; zone = next) {
        next = TAILQ_NEXT(zone, link);
        zone_free(zone);
    }
    free(zones);
}

void zones_retire_idle(struct zones *zones, uint64_t idle_ms)
{
    for (struct zone *zone = TAILQ_FIRST(&zones->all), *next; zone; zone = next) {
        next = TAILQ_NEXT(zone, link);
        if (clock_ms() - zone->used_ms >= idle_ms)
            zone_retire(zone);
    }
}

temp_dir_set zones_exposed(const struct zones *zones)
{
    return zones->exposed;
}

int zones_vacate(struct zones *zones, temp_dir_set granted, struct err *err)
{
    bool in_use = false;
    zones->exposed |= granted;
    for (struct zone *zone = TAILQ_FIRST(&zones->all), *next; zone; zone = next) {
        next = TAILQ_NEXT(zone, link);
        if (!(zone->places & granted))
            continue;
        in_use |= zone->users > 0;
        zone_retire(zone);
    }
    if (in_use)
        return err_refuse(err, ERR_BUSY,
                          "the policy grants the temporary folder, where other runs or sessions "
                          "have their private folders; wait for them to end, or set TMPDIR to a "
                          "folder that no policy grants");
    return 0;
}
