#include "planner/run_path.h"

#include "base/path.h"
#include "planner/host_writes.h"
#include "planner/languages.h"

#include <string.h>

bool run_path_is_system(const char *folder)
{
    AUTO_FREE char *entry = mem_printf(":%s:", folder);
    return strstr(":" SYSTEM_PATH ":", entry) != NULL;
}

static bool is_granted(const char *folder, const struct strlist *read)
{
    for (size_t i = 0; i < read->count; i++) {
        AUTO_FREE char *parent = path_parent(read->items[i]);
        if (path_within(folder, read->items[i]) || strcmp(parent, folder) == 0)
            return true;
    }
    return false;
}

char *run_path_make(const char *program, const struct interpreter *interpreter,
                    const struct strlist *tools, const struct strlist *read,
                    const struct strlist *changeable)
{
    AUTO_STRLIST folders = {0};
    AUTO_STRLIST ours = {0};
    AUTO_FREE char *python = interpreter ? path_parent(interpreter->executable) : NULL;
    if (program)
        strlist_push(&folders, path_parent(program));
    /* Beside the system's Python lie the system's node and java, which must not come first. */
    if (python && !run_path_is_system(python))
        strlist_add(&folders, python);
    strlist_add_all(&folders, tools);
    if (python)
        strlist_add_unique(&folders, python);
    strlist_add(&folders, SYSTEM_PATH);
    path_list_folders(getenv("PATH"), &ours);
    for (size_t i = 0; i < ours.count; i++)
        /* allowed_commands is looked up here, so a run must not choose what a name means. */
        if (!run_path_is_system(ours.items[i]) && is_granted(ours.items[i], read) &&
            !host_writes_decides(changeable, ours.items[i]))
            strlist_add_unique(&folders, ours.items[i]);
    return strlist_join(&folders, ":");
}
