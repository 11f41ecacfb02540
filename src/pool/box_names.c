#include "pool/box_names.h"

#include <stdio.h>
#include <string.h>

/* The init's socket must keep room for what matters more. */
enum { NAMES_MAX = 512, REPORTS_MAX = 32 };

void box_names_note(struct box_names *names, const char *name)
{
    size_t slot = names->noted++ % NAMES_MAX;
    if (slot == names->ring.count) {
        strlist_add(&names->ring, name);
        return;
    }
    free(names->ring.items[slot]);
    names->ring.items[slot] = mem_strdup(name);
}

void box_names_give(struct box_names *names, const struct strlist *given, struct init_link *init)
{
    for (size_t next = 0, sent = 0; next < given->count && sent < REPORTS_MAX; sent++) {
        struct report report = {.kind = REPORT_NAMED};
        for (size_t used = 0; next < given->count; next++) {
            const char *name = given->items[next];
            if (used + strlen(name) + 1 >= sizeof report.text)
                break;
            used += (size_t)snprintf(report.text + used, sizeof report.text - used, "%s ", name);
            box_names_note(names, name);
        }
        init_link_send(init, &report, -1);
    }
}
