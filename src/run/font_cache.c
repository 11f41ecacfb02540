#include "run/font_cache.h"

#include "base/fd.h"
#include "planner/cache.h"
#include "pool/preload.h"
#include "run/workspace.h"

#include <fcntl.h>

#define KIND "fonts"
#define SCAN_MAX (256 * KIB)
#define KEY_MAX MIB
#define MAKING_MS 10000
#define MAKING_BYTES (256 * MIB)

static bool may_plot(struct bytes code)
{
    static const char *const words[] = {"plot", "seaborn", ".hist("};
    code.len = code.len < SCAN_MAX ? code.len : SCAN_MAX;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (bytes_contain(code, words[i]))
            return true;
    return false;
}

static void add_strings(struct buf *key, const struct strlist *list)
{
    for (size_t i = 0; i < list->count; i++)
        frame_add_text(key, "", list->items[i]);
    frame_add_text(key, "end", "");
}

/* All that decides which matplotlib runs and which fonts it finds, and whose they are. */
static struct buf make_key(const struct pool_setup *setup)
{
    static const char *const font_folders[] = {
        "/usr/share/fonts",
        "/usr/share/fonts/truetype",
        "/usr/share/fonts/opentype",
        "/usr/local/share/fonts",
    };
    CLEANUP(path_watch_free) struct path_watch stamp = {0};
    strlist_add_all(&stamp.contents, &setup->interpreter->sites);
    for (size_t i = 0; i < COUNT_OF(font_folders); i++)
        strlist_add(&stamp.contents, font_folders[i]);
    struct buf key = buf_with_max(KEY_MAX);
    frame_add_text(&key, "python", setup->interpreter->executable);
    frame_add_text(&key, "tenant", setup->tenant ? setup->tenant : "");
    frame_add_number(&key, "stamp", (int64_t)path_watch_measure(&stamp));
    add_strings(&key, &setup->policy->read);
    add_strings(&key, &setup->policy->env);
    add_strings(&key, &setup->policy->env_pass);
    return key;
}

static void copy_home(const struct box *box, const struct frame *entry)
{
    struct bytes name = frame_get(entry, "name"), list = frame_get(entry, "list");
    AUTO_FREE char *path = mem_printf(".cache/matplotlib/%.*s", (int)name.len, name.data);
    AUTO_FD home = workspace_open_private(box_scratch_fd(box), box_folders(box)->home);
    struct workspace place = {home, &box_plan(box)->settings};
    AUTO_FD fd = workspace_open(&place, path, O_WRONLY | O_CREAT | O_EXCL);
    /* matplotlib makes a list of its own in place of one that is missing or cut short. */
    if (fd >= 0)
        fd_write_all(fd, list.data, list.len);
}

/* The list is of the host's fonts. A session's earlier step may have added some. */
static bool may_have_own_fonts(const struct pool_setup *setup, const struct box *box,
                               struct bytes code)
{
    code.len = code.len < SCAN_MAX ? code.len : SCAN_MAX;
    const struct box_folders *folders = box_folders(box);
    AUTO_FD home = workspace_open_private(box_scratch_fd(box), layout_is_user_home(&setup->layout)
                                                                   ? folders->workspace
                                                                   : folders->home);
    AUTO_FD old = fd_open_beneath(home, ".fonts", O_PATH | O_NOFOLLOW, 0);
    AUTO_FD usual = fd_open_beneath(home, ".local/share/fonts", O_PATH | O_NOFOLLOW, 0);
    return old >= 0 || usual >= 0 || preload_may_change_fonts(code);
}

bool font_cache_install(const struct pool_setup *setup, const struct box *box, struct bytes code)
{
    if (!setup->interpreter || !may_plot(code) || may_have_own_fonts(setup, box, code))
        return false;
    AUTO_BUF key = make_key(setup);
    AUTO_BUF entry = buf_with_max(FRAME_STREAM_MAX);
    if (key.overflowed)
        return false;
    if (!cache_read(KIND, buf_bytes(&key), &entry))
        return true;
    struct frame frame = {.pairs = buf_bytes(&entry)};
    if (frame_get(&frame, "name").len)
        copy_home(box, &frame);
    return false;
}

bool font_cache_has_list(const struct pool_setup *setup)
{
    AUTO_BUF key = make_key(setup);
    AUTO_BUF entry = buf_with_max(FRAME_STREAM_MAX);
    return !key.overflowed && cache_read(KIND, buf_bytes(&key), &entry);
}

bool font_cache_suits(const struct request *request)
{
    const struct limits *limits = &request->policy->limits;
    bool has_room = request_timeout_ms(request) >= MAKING_MS && limits->cpu_time_ms == UNLIMITED &&
                    limits->memory_bytes >= MAKING_BYTES &&
                    limits->address_space_bytes == UNLIMITED;
    bool imports = bytes_contain(request->code, "matplotlib") ||
                   bytes_contain(request->code, "seaborn") || bytes_contain(request->code, ".plot");
    /* Variables, or files in the home, could change what other runs would be given. */
    return has_room && imports && !request->env.count &&
           !(request->policy->user_home && request->file_count);
}

void font_cache_store(const struct pool_setup *setup, const struct frame *frame)
{
    AUTO_BUF key = make_key(setup);
    if (!key.overflowed)
        cache_write(KIND, buf_bytes(&key), frame->pairs);
}
