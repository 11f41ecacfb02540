/* Plan, then apply: all the calls are written down as a script, in a scratch area that the image
 * does not use. A few instructions there follow it, once nothing else of this process is left. */
#include "guest/native/image/load.h"

#include "guest/native/image/guard.h"
#include "guest/native/memory_map.h"
#include "guest/native/moves.h"
#include "guest/native/threads.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Far above any heap that starts low, and far below the libraries. */
#define SCRATCH_FIRST (64 * GIB)
#define SCRATCH_TRIES 256
#define STACK_SIZE (64 * KIB)
#define STEPS_BESIDE_REGIONS 64
#define KERNEL_AREAS_MAX 4
/* Less than this is read in, which spares the guard a span. */
#define COPIED_MAX (16 * KIB)

/* The vDSO and its data, which only the kernel can make, and which move together. */
struct kernel_areas {
    struct image_run areas[KERNEL_AREAS_MAX];
    size_t count;
    uint64_t vdso_checksum;
};

struct loading {
    const struct image *image;
    const struct frame *request;
    struct kernel_areas ours, theirs;
    uintptr_t top; /* of our own mappings */

    /* The code, the stack, the data and the steps; then room for the kernel's areas to wait in. */
    uintptr_t scratch;
    size_t scratch_len, waiting_len;
    struct buf data, steps;

    const struct image_run *run; /* the next */
    uint64_t run_offset;
    int file_fd;       /* the number that opening a file will give */
    int64_t open_file; /* which is open there, or -1 */
    struct guard guard;
};

#define STEP(loading, expected, number, ...)                                                       \
    add_step(loading, &(struct machine_step){number, {__VA_ARGS__}, (long)(expected)})

static void add_step(struct loading *loading, const struct machine_step *step)
{
    buf_add(&loading->steps, step, sizeof *step);
}

/* Returns the address of a copy in the scratch area, followed by a NUL. */
static long keep(struct loading *loading, const void *data, size_t len)
{
    static const char padding[sizeof(long)];
    buf_add(&loading->data, padding, -loading->data.len % sizeof padding);
    return (long)raw_keep(&loading->data, data, len).data;
}

static void add_area(struct kernel_areas *kernel, uint64_t start, uint64_t end)
{
    if (kernel->count < KERNEL_AREAS_MAX)
        kernel->areas[kernel->count++] = (struct image_run){start, end};
}

static void note_own(void *context, const struct mapping *mapping)
{
    struct loading *loading = context;
    if (memory_map_is_ours(mapping))
        loading->top = mapping->end;
    if (memory_map_is_vdso(mapping) || memory_map_is_vdso_data(mapping))
        add_area(&loading->ours, mapping->start, mapping->end);
    if (memory_map_is_vdso(mapping))
        loading->ours.vdso_checksum =
            image_checksum((void *)mapping->start, mapping->end - mapping->start);
}

static void note_theirs(struct loading *loading)
{
    const struct image *image = loading->image;
    loading->theirs.vdso_checksum = image->header->vdso_checksum;
    for (size_t i = 0; i < image->header->region_count; i++) {
        const struct image_region *region = &image->regions[i];
        if (region->flags & (IMAGE_VDSO | IMAGE_VDSO_DATA))
            add_area(&loading->theirs, region->start, region->end);
        if (region->flags & IMAGE_C_LIBRARY)
            loading->guard.caller = (struct image_run){region->start, region->end};
    }
}

static bool has_same_vdso(const struct loading *loading)
{
    const struct kernel_areas *ours = &loading->ours, *theirs = &loading->theirs;
    uint64_t shift = theirs->areas[0].start - ours->areas[0].start;
    for (size_t i = 0; i < ours->count; i++)
        if (ours->areas[i].start + shift != theirs->areas[i].start ||
            ours->areas[i].end + shift != theirs->areas[i].end)
            return false;
    return ours->count == theirs->count && ours->vdso_checksum == theirs->vdso_checksum;
}

static int check_files(const struct loading *loading, struct err *err)
{
    const struct image *image = loading->image;
    for (size_t i = 0; i < image->header->file_count; i++) {
        char buffer[PATH_MAX];
        const char *path =
            moves_follow(loading->request, image->paths + image->files[i].path, buffer);
        int rc = image_check_file(path, &image->files[i]);
        if (rc < 0)
            return err_set(err, rc, "the interpreter or its packages have changed: %.250s %s", path,
                           rc == -ESTALE ? "is not as it was" : "is missing");
    }
    return 0;
}

static bool is_in_image(const struct image *image, uint64_t start, uint64_t len)
{
    for (size_t i = 0; i < image->header->region_count; i++)
        if (image->regions[i].start < start + len && start < image->regions[i].end)
            return true;
    return false;
}

static struct buf carve(uintptr_t *at, size_t len)
{
    *at += len;
    return (struct buf){.data = (char *)*at - len, .capacity = len, .max = len - 1};
}

static int make_scratch(struct loading *loading, struct err *err)
{
    const struct image_header *header = loading->image->header;
    const struct kernel_areas *ours = &loading->ours;
    size_t steps = 4 * (size_t)header->region_count + header->run_count + STEPS_BESIDE_REGIONS;
    size_t steps_len = image_round_to_page(steps * sizeof(struct machine_step));
    size_t data_len = image_round_to_page((size_t)header->region_count * PATH_MAX +
                                          loading->request->pairs.len + 64 * KIB);
    loading->scratch_len = raw_page_size() + STACK_SIZE + data_len + steps_len;
    loading->waiting_len =
        ours->count ? ours->areas[ours->count - 1].end - ours->areas[0].start : 0;
    size_t len = loading->scratch_len + loading->waiting_len;
    for (uintptr_t i = 0, at = SCRATCH_FIRST; i < SCRATCH_TRIES; i++, at += GIB) {
        if (is_in_image(loading->image, at, len) ||
            raw(SYS_mmap, at, len, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1,
                0) != (long)at)
            continue;
        loading->scratch = at;
        raw(SYS_madvise, at, len, MADV_NOHUGEPAGE);
        at += raw_page_size() + STACK_SIZE;
        loading->data = carve(&at, data_len);
        loading->steps = carve(&at, steps_len);
        return 0;
    }
    return err_set(err, -ENOMEM, "there is no room in memory to load the image");
}

/* Each area goes from where it lies, if the first lies at `from`, to where it would at `to`. */
static void move_kernel_areas(struct loading *loading, uint64_t from, uint64_t to)
{
    const struct kernel_areas *ours = &loading->ours;
    for (size_t i = 0; i < ours->count; i++) {
        uint64_t offset = ours->areas[i].start - ours->areas[0].start;
        uint64_t len = ours->areas[i].end - ours->areas[i].start;
        STEP(loading, to + offset, SYS_mremap, from + offset, len, len,
             MREMAP_MAYMOVE | MREMAP_FIXED, to + offset);
    }
}

static void clear_memory(struct loading *loading)
{
    uintptr_t waiting = loading->scratch + loading->scratch_len;
    uintptr_t end = waiting + loading->waiting_len;
    move_kernel_areas(loading, loading->ours.areas[0].start, waiting);
    STEP(loading, 0, SYS_munmap, 0, loading->scratch);
    STEP(loading, 0, SYS_munmap, end, loading->top - end);
    if (has_same_vdso(loading))
        move_kernel_areas(loading, waiting, loading->theirs.areas[0].start);
}

static void close_file(struct loading *loading)
{
    if (loading->open_file >= 0)
        STEP(loading, 0, SYS_close, loading->file_fd);
    loading->open_file = -1;
}

static void map_file(struct loading *loading, const struct image_region *region)
{
    const struct image *image = loading->image;
    if (loading->open_file != region->file) {
        char buffer[PATH_MAX];
        const char *path =
            moves_follow(loading->request, image->paths + image->files[region->file].path, buffer);
        close_file(loading);
        STEP(loading, loading->file_fd, SYS_openat, AT_FDCWD, keep(loading, path, strlen(path)),
             O_RDONLY);
        loading->open_file = region->file;
    }
    STEP(loading, region->start, SYS_mmap, region->start, region->end - region->start,
         region->protection, MAP_PRIVATE | MAP_FIXED, loading->file_fd, region->file_offset);
}

static uint64_t stored_len(const struct image_run *runs, size_t count)
{
    uint64_t len = 0;
    for (size_t i = 0; i < count; i++)
        len += runs[i].end - runs[i].start;
    return len;
}

/* Code is read in too, since the image may lie where nothing can be executed. */
static void map_memory(struct loading *loading, const struct image_region *region)
{
    uint64_t len = region->end - region->start, offset = loading->run_offset;
    uint64_t stored = stored_len(loading->run, region->run_count);
    bool copies = stored && (region->protection & PROT_EXEC ||
                             region->flags & (IMAGE_STACK | IMAGE_WIPE_ON_FORK) ||
                             (region->flags & IMAGE_ANONYMOUS && stored <= COPIED_MAX));
    long protection = copies ? PROT_READ | PROT_WRITE : region->protection;
    long flags = MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE;
    if (copies || stored < len)
        STEP(loading, region->start, SYS_mmap, region->start, len, protection,
             flags | MAP_ANONYMOUS | (region->flags & IMAGE_STACK ? MAP_GROWSDOWN : 0), -1, 0);
    for (const struct image_run *run = loading->run; run < loading->run + region->run_count;
         run++) {
        uint64_t size = run->end - run->start;
        if (copies)
            STEP(loading, size, SYS_pread64, loading->image->fd, run->start, size, offset);
        else
            STEP(loading, run->start, SYS_mmap, run->start, size, protection, flags,
                 loading->image->fd, offset);
        if (!copies && region->flags & IMAGE_ANONYMOUS)
            guard_add(&loading->guard, run->start, run->end);
        offset += size;
    }
    if (protection != region->protection)
        STEP(loading, 0, SYS_mprotect, region->start, len, region->protection);
    if (region->flags & IMAGE_WIPE_ON_FORK)
        STEP(loading, 0, SYS_madvise, region->start, len, MADV_WIPEONFORK);
}

static void map_regions(struct loading *loading)
{
    const struct image *image = loading->image;
    uint32_t placed = has_same_vdso(loading) ? IMAGE_VDSO | IMAGE_VDSO_DATA : 0;
    for (size_t i = 0; i < image->header->region_count; i++) {
        const struct image_region *region = &image->regions[i];
        if (region->flags & IMAGE_FILE)
            map_file(loading, region);
        else if (!(region->flags & placed))
            map_memory(loading, region);
        loading->run_offset += stored_len(loading->run, region->run_count);
        loading->run += region->run_count;
    }
    close_file(loading);
}

static void add_guard(struct loading *loading)
{
    struct sock_filter code[GUARD_CODE_MAX];
    struct sock_fprog program = {guard_compile(&loading->guard, code)};
    program.filter = (struct sock_filter *)keep(loading, code, program.len * sizeof *code);
    STEP(loading, 0, SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW,
         keep(loading, &program, sizeof program));
}

static const struct machine_step *plan_failure(struct loading *loading, int link)
{
    AUTO_BUF frame = buf_with_max(KIB);
    size_t mark = frame_begin(&frame, "refused");
    frame_add_text(&frame, "text",
                   "the image can't be mapped: a limit leaves it no room, or the policy no longer "
                   "lets the interpreter read or execute one of its files");
    frame_end(&frame, mark);
    const struct machine_step steps[] = {
        {SYS_write, {link, keep(loading, frame.data, frame.len), (long)frame.len}},
        {SYS_exit_group, {1}},
    };
    return (const struct machine_step *)keep(loading, steps, sizeof steps);
}

static uintptr_t plan_handover(struct loading *loading, int link)
{
    AUTO_BUF frame = buf_with_max(loading->request->pairs.len + KIB);
    size_t mark = frame_begin(&frame, "revived");
    buf_add(&frame, loading->request->pairs.data, loading->request->pairs.len);
    frame_add_number(&frame, "image_inode", (int64_t)loading->image->inode);
    frame_end(&frame, mark);
    struct image_handover handover = {loading->scratch, loading->scratch_len,
                                      keep(loading, frame.data, frame.len), frame.len, link};
    return keep(loading, &handover, sizeof handover);
}

static const struct machine_script *plan(struct loading *loading, int link)
{
    const struct image_header *header = loading->image->header;
    clear_memory(loading);
    map_regions(loading);
    /* The image's code may be anybody's, and must not get at the file, which others map too. */
    STEP(loading, 0, SYS_close, loading->image->fd);
    add_guard(loading);
    STEP(loading, 0, -1, 0);
    struct machine_script script = {(const struct machine_step *)loading->steps.data,
                                    plan_failure(loading, link),
                                    header->thread_pointer,
                                    loading->scratch + raw_page_size() + STACK_SIZE,
                                    header->entry,
                                    plan_handover(loading, link)};
    return (const struct machine_script *)keep(loading, &script, sizeof script);
}

static void close_unless_kept(void *context, int fd)
{
    const int *kept = context;
    if (fd > STDERR_FILENO && fd != kept[0] && fd != kept[1])
        raw(SYS_close, fd);
}

static int follow(const struct loading *loading, const struct machine_script *script,
                  struct err *err)
{
    char *code = (char *)loading->scratch;
    size_t len = (uintptr_t)machine_follow_end - (uintptr_t)machine_follow_start;
    memcpy(code, machine_follow_start, len);
    __builtin___clear_cache(code, code + len);
    long rc = raw(SYS_mprotect, code, raw_page_size(), PROT_READ | PROT_EXEC);
    if (rc == 0)
        rc = threads_disown_caller();
    if (rc == 0)
        ((void (*)(const struct machine_script *))loading->scratch)(script);
    return raw_fail(err, rc, "the image's loader can't be started");
}

int image_load(const struct image *image, int link, const struct frame *request, struct err *err)
{
    struct loading loading = {image, request, .run = image->runs, .run_offset = image->pages_offset,
                              .open_file = -1};
    raw_set_signal_mask(UINT64_MAX);
    note_theirs(&loading);
    int rc = memory_map_each(false, note_own, &loading);
    if (rc == 0)
        rc = raw_each_descriptor(close_unless_kept, (int[]){link, image->fd});
    if (rc < 0)
        return raw_fail(err, rc, "the image's loader can't look at itself in /proc");
    if ((rc = check_files(&loading, err)) < 0 || (rc = make_scratch(&loading, err)) < 0)
        return rc;
    raw(SYS_close, loading.file_fd = (int)raw(SYS_dup, link));
    const struct machine_script *script = plan(&loading, link);
    if (loading.data.overflowed || loading.steps.overflowed)
        return err_set(err, -EBADMSG, "the interpreter's image is damaged: a path is too long");
    return follow(&loading, script, err);
}
