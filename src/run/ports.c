#include "run/ports.h"

#include "pool/pool.h"
#include "run/record.h"

#include <limits.h>

struct ports {
    struct ports_owner owner;
    uint8_t recorded[(UINT16_MAX + 1) / CHAR_BIT];
};

struct ports *ports_new(const struct ports_owner *owner)
{
    struct ports *ports = mem_alloc(sizeof *ports);
    ports->owner = *owner;
    return ports;
}

void ports_free(struct ports *ports)
{
    free(ports);
}

static void record(const struct ports_owner *owner, uint16_t port)
{
    const struct pool_setup *setup = pool_setup(owner->pool);
    char uuid[CODEC_UUID_SIZE];
    codec_uuid(uuid);
    AUTO_STRLIST touched = {0};
    strlist_push(&touched, mem_printf("localhost:%u", port));
    AUTO_FREE char *reason =
        owner->request_id ? mem_printf("for the run %s", owner->request_id) : NULL;
    json_auto_t *result =
        json_pack("{ss so}", "status", "ok", "isolation", pool_isolation(owner->pool, owner->box));
    struct audit_request entry = {
        .request_id = uuid,
        .agent_id = owner->agent_id,
        .tenant = setup->tenant,
        .session_id = owner->session_id,
        .language = AUDIT_FORWARD,
        .code = bytes_of(touched.items[0]),
        .touched = &touched,
        .tags = owner->tags,
    };
    run_record_note(setup, entry, &(struct audit_outcome){.result = result, .reason = reason});
}

struct errand *ports_connect(struct ports *ports, uint16_t port, errand_done *done, void *context)
{
    uint8_t *byte = &ports->recorded[port / CHAR_BIT], bit = (uint8_t)(1U << port % CHAR_BIT);
    if (!(*byte & bit))
        record(&ports->owner, port);
    *byte |= bit;
    return errand_connect(box_init_link(ports->owner.box), port, done, context);
}
