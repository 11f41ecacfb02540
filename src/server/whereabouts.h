/* Brings a call to its session, which may run here, lie paused in a folder that replicas share, or
 * run on another replica. */
#pragma once

#include "server/call.h"

struct whereabouts_order {
    const char *session_id;
    bool resumes;           /* a paused one first */
    const struct buf *body; /* NULL if the call's body has not been read yet */
    /* Unless the call has been passed on or refused. The session may still not exist. */
    void (*here)(struct api_call *call, const void *context);
    const void *context;
};

/* `here` is called within this call for a session that runs here. */
void whereabouts_find(struct api_call *call, const struct whereabouts_order *order);
