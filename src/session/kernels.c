#include "session/kernels.h"

#include "base/text.h"
#include "session/call.h"

struct slot {
    char *name; /* NULL while it is free */
    char *folder;
    struct session_parts parts; /* the session's, but for the worker */
};

struct kernels {
    const struct session_parts *parts;
    struct slot slots[KERNELS_MAX];
    struct session_call *ending;
    struct slot *ended; /* by that call; NULL for the session's own */
};

struct kernels *kernels_new(const struct session_parts *parts)
{
    struct kernels *kernels = mem_alloc(sizeof *kernels);
    kernels->parts = parts;
    return kernels;
}

static void clear(struct slot *slot)
{
    worker_free(mem_take(&slot->parts.worker));
    free(mem_take(&slot->name));
    free(mem_take(&slot->folder));
}

void kernels_free(struct kernels *kernels)
{
    for (size_t i = 0; kernels && i < KERNELS_MAX; i++)
        clear(&kernels->slots[i]);
    free(kernels);
}

/* KERNELS_MAX if there is none. */
static size_t find(const struct kernels *kernels, const char *name)
{
    size_t i = 0;
    while (i < KERNELS_MAX && !text_same(kernels->slots[i].name, name))
        i++;
    return i;
}

bool kernels_have(const struct kernels *kernels, const char *name)
{
    return find(kernels, name) < KERNELS_MAX;
}

size_t kernels_count(const struct kernels *kernels)
{
    size_t count = 0;
    for (size_t i = 0; i < KERNELS_MAX; i++)
        count += kernels->slots[i].name != NULL;
    return count;
}

int kernels_add(struct kernels *kernels, const char *name, const char *folder, struct err *err)
{
    const struct session_parts *parts = kernels->parts;
    if (kernels_have(kernels, name))
        return 0;
    if (!kernels_have(kernels, NULL))
        return err_refuse(err, ERR_BUSY, "%d interpreters are open, the most there may be; end one",
                          KERNELS_MAX);
    struct slot *slot = &kernels->slots[find(kernels, NULL)];
    *slot = (struct slot){mem_strdup(name), mem_strdup(folder), *parts};
    slot->parts.worker = worker_new(parts->events, parts->supervisor, false);
    worker_set_folder(slot->parts.worker, slot->folder);
    return 0;
}

static struct slot *find_or_refuse(struct kernels *kernels, const char *name, struct err *err)
{
    if (kernels_have(kernels, name))
        return &kernels->slots[find(kernels, name)];
    err_refuse(err, ERR_NOT_FOUND, "the session has no interpreter \"%.64s\"", name);
    return NULL;
}

/* Variables that were given up are no loss for the next step to tell of. */
static void on_ended(void *context, const struct setback *none)
{
    (void)none;
    struct kernels *kernels = context;
    if (kernels->ended)
        clear(kernels->ended);
    else
        worker_take_loss(kernels->parts->worker);
    session_call_answer(mem_take(&kernels->ending), NULL);
}

int kernels_end(struct kernels *kernels, const char *name, struct session_reply reply,
                struct err *err)
{
    struct slot *slot = name ? find_or_refuse(kernels, name, err) : NULL;
    if (name && !slot)
        return -ENOENT;
    int rc = session_call_begin(kernels->parts, GATE_EXCLUSIVE, reply, &kernels->ending, err);
    if (rc < 0)
        return rc;
    kernels->ended = slot;
    worker_end(slot ? slot->parts.worker : kernels->parts->worker,
               (struct part_reply){on_ended, kernels});
    return 0;
}

const struct session_parts *kernels_lend(struct kernels *kernels, const struct request *request,
                                         struct err *err)
{
    if (request->atomic) {
        err_refuse(err, ERR_INVALID, "only the session's own interpreter can undo a step");
        return NULL;
    }
    const struct slot *slot = find_or_refuse(kernels, request->kernel, err);
    return slot ? &slot->parts : NULL;
}
