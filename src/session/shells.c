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

    /* While they are saved, one after another. */
    size_t saving;
    struct strlist *names, *warnings;
    struct part_reply saved;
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
        *slot = (struct slot){mem_strdup(request->shell),
                              shell_new(shells->parts, request->shell, false)};
    return shell_submit(slot->shell, request, hooks, out, err);
}

int shells_close(struct shells *shells, const char *name, struct err *err)
{
    struct slot *slot = find(shells, name);
    int rc = check_idle(name, slot, err);
    if (rc == 0 && slot && shells->saved.done)
        return err_refuse(err, ERR_BUSY, "the session is busy with another call");
    if (rc == 0 && slot)
        clear(slot);
    return rc;
}

size_t shells_count_running(const struct shells *shells)
{
    size_t count = 0;
    for (size_t i = 0; i < SHELLS_MAX; i++)
        count += shells->slots[i].shell && shell_is_running(shells->slots[i].shell);
    return count;
}

static void save_next(struct shells *shells);

static void on_saved(void *context, const struct setback *none)
{
    (void)none;
    struct shells *shells = context;
    const struct slot *slot = &shells->slots[shells->saving++];
    enum shell_saving saving = shell_saving(slot->shell);
    if (saving == SHELL_SAVED || saving == SHELL_SAVED_BUT_JOBS)
        strlist_add(shells->names, slot->name);
    if (saving == SHELL_SAVED_BUT_JOBS)
        strlist_push(shells->warnings,
                     mem_printf("the jobs of the shell \"%s\" do not come along", slot->name));
    if (saving == SHELL_NOT_SAVED)
        strlist_push(shells->warnings,
                     mem_printf("the shell \"%s\" is busy, so its command, folder and variables do "
                                "not come along",
                                slot->name));
    save_next(shells);
}

static void save_next(struct shells *shells)
{
    while (shells->saving < SHELLS_MAX && !shells->slots[shells->saving].shell)
        shells->saving++;
    if (shells->saving < SHELLS_MAX)
        shell_save(shells->slots[shells->saving].shell, (struct part_reply){on_saved, shells});
    else
        part_answer(&shells->saved, NULL);
}

void shells_save(struct shells *shells, struct strlist *names, struct strlist *warnings,
                 struct part_reply reply)
{
    shells->saving = 0;
    shells->names = names;
    shells->warnings = warnings;
    shells->saved = reply;
    save_next(shells);
}

void shells_inherit(struct shells *shells, const struct strlist *names)
{
    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        struct slot *slot = find(shells, name) ? NULL : find(shells, NULL);
        if (slot && request_check_shell(name, NULL) == 0)
            *slot = (struct slot){mem_strdup(name), shell_new(shells->parts, name, true)};
    }
}
