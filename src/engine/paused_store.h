/* What is done with a session that does not run here: it is looked up, resumed or removed in its
 * tenant's vault, which other engines may share. engine/paused.h keeps these calls in order. */
#pragma once

#include "session/session.h"

struct keeping;

enum paused_verb {
    PAUSED_DESCRIBE,
    PAUSED_RESUME,
    PAUSED_PAUSE, /* its answer also has `warnings` */
    PAUSED_CLOSE, /* has no answer */
    PAUSED_LIST,  /* has no `id`; answers {sessions}, the running ones first */
};

/* Each verb works on a session in either state, and answers as session_describe() does. */
struct paused_request {
    enum paused_verb verb;
    const char *id;
    /* Its tenant, the replica and the bounds for resuming it. Its policy says where to look. */
    struct session_options options;
    /* Gives the policy to resume under, from those two of the session's options.
     * With none, that is the one that it was paused under here, or else the one it was found by. */
    int (*resolve)(void *context, const char *template, json_t *stated, struct policy **out,
                   struct err *err);
    void *context;
    bool may_resume;      /* otherwise one that needs it gets ERR_STOPPING */
    bool with_attachment; /* adds `attachment` to each description */
};

/* `request` is borrowed until the reply, and but for a listing has a policy. With ERR_NOT_FOUND
 * there may be an answer, {holder}: the id_prefix of the replica that resumed the session. */
void paused_store_start(struct keeping *keeping, const struct paused_request *request,
                        struct session_reply reply);
/* For a resumed session that has ended for good. */
void paused_store_forget(struct keeping *keeping, const struct session_options *options);
