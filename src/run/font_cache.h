/* matplotlib lists the system's fonts into a file in the home folder, which takes it up to seconds,
 * and every sandbox has a new home. So the list is made once, by the runner before it has run any
 * code, and copied to the sandboxes that look as if they will plot. */
#pragma once

#include "pool/box.h"
#include "pool/setup.h"
#include "run/request.h"

/* Returns true if the code may need a list, and there is none yet. */
bool font_cache_install(const struct pool_setup *setup, const struct box *box, struct bytes code);
bool font_cache_has_list(const struct pool_setup *setup);
/* Would this request pay for a list anyway, have room to make one, and make the same as any other?
 */
bool font_cache_suits(const struct request *request);
/* A `fonts` frame. The caller must know that no user code could have sent it. */
void font_cache_store(const struct pool_setup *setup, const struct frame *frame);
