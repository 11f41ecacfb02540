/* A run's log of changes, as its result gives them, with exactly what is left out. */
#pragma once

#include "base/codec.h"
#include "run/change_log.h"
#include "run/workspace.h"

/* The arrays are sorted by path. */
struct change_list {
    json_t *files;           /* [{path, size, content_base64}] */
    json_t *links;           /* [{path, type, target}] */
    json_t *deleted;         /* [path] */
    struct strlist warnings; /* each says what is left out, and why */
};

/* Paths that are left out for one reason. */
struct omission {
    size_t count;
    struct strlist first;
};

/* What was not seen of the workspace. A zeroed one is nothing. */
struct blind_spots {
    size_t names_at_start; /* unless 0, it had more than these, and the rest were not looked at */
    size_t names_at_end;
    struct strlist unread_at_start;
    struct omission unread;
    struct omission too_deep;
    size_t other_folders; /* either of those two */
};

struct report_order {
    const struct workspace *workspace;
    uint64_t content_bytes;
};

/* From the look at a run's end. */
void blind_spots_add(struct blind_spots *blind, struct folder_survey survey, int64_t began);
void blind_spots_free(struct blind_spots *blind);

/* Is there little content to read? */
bool change_report_is_brief(struct change_log *log, const struct report_order *order);
void change_report_make(struct change_log *log, const struct blind_spots *blind,
                        const struct report_order *order, struct change_list *list);
struct change_list change_list_new(void);
void change_list_free(struct change_list *list);
