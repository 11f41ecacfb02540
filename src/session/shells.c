#include "session/shells.h"

#include "base/text.h"
#include "session/shell.h"

#define SHELLS_MAX 16

struct slot {
    char *name; /* NULL while it is free */
    struct shell *shell;
};

struct shells {
    const struct session_parts *parts;
    struct slot slots[SHELLS_MAX];
};

struct shells *shells_new(const struct session_parts *parts)
{
    struct shells *shells = mem_alloc(sizeof *shells);
    shells->parts = parts;
    return shells;
}

static void clear(struct slot *slot)
{
    if (slot->shell)
        shell_free(mem_take(&slot->shell));
    free(mem_take(&slot->name));
}

void shells_free(struct shells *shells)
{
    for (size_t i = 0; i < SHELLS_MAX; i++)
        clear(&shells->slots[i]);
    free(shells);
}

static struct slot *find(struct shells *shells, const char *name)
{
    for (size_t i = 0; i < SHELLS_MAX; i++)
        if (text_same(shells->slots[i].name, name))
            return &shells->slots[i];
    return NULL;
}

static int check_idle(const char *name, const struct slot *slot, struct err *err)
{
    if (slot && shell_is_busy(slot->shell))
        return err_refuse(err, ERR_BUSY, "the shell is busy with another command");
    return request_check_shell(name, err);
}

int shells_submit(struct shells *shells, const struct request *request,
                  const struct run_hooks *hooks, struct run **out, struct err *err)
{
    struct slot *slot = find(shells, request->shell);
    int rc = check_idle(request->shell, slot, err);
    if (rc < 0)
        return rc;
    if (!slot && !(slot = find(shells, NULL)))
        return err_refuse(err, ERR_BUSY, "%d shells are open, the most there may be; close one",
                          SHELLS_MAX);
    if (!slot->name)
        *slot = (struct slot){mem_strdup(request->shell), shell_new(shells->parts)};
    return shell_submit(slot->shell, request, hooks, out, err);
}

int shells_close(struct shells *shells, const char *name, struct err *err)
{
    struct slot *slot = find(shells, name);
    int rc = check_idle(name, slot, err);
    if (rc == 0 && slot)
        clear(slot);
    return rc;
}
