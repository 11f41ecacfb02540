#include "audit/audit.h"

#include "audit/code_store.h"
#include "audit/logfile.h"
#include "audit/sink.h"

#include <string.h>
#include <sys/queue.h>

/* Hashed and stored in well under a millisecond. */
#define SHORT_CODE_MAX (64 * KIB)

/* What a ticket does when it has the sink to itself. */
struct turn {
    int (*use)(struct audit_ticket *ticket, bool briefly);
    void (*answer)(struct audit_ticket *ticket);
};

struct audit_ticket {
    struct audit *audit;
    struct record_start start;
    struct bytes code;
    json_t *touched;
    json_t *metadata;
    json_t *json; /* the record; it shares values with a result, so no worker touches it */
    struct sink_record record;
    struct chain_link link;

    STAILQ_ENTRY(audit_ticket) next;
    const struct turn *turn;
    int rc;
    struct err err;
    audit_begun *begun;
    audit_written *written;
    void *context;
};

struct audit {
    struct sink *sink; /* NULL if it is off */
    bool store_code;
    char *key_file;
    struct workers *workers;
    /* The first is with a worker. While there is one, the loop keeps off the sink. */
    STAILQ_HEAD(, audit_ticket) line;
    bool closing;
};

static void close_sink(void *context)
{
    struct audit *audit = context;
    sink_close(audit->sink);
    free(audit->key_file);
    free(audit);
}

int audit_open(const struct policy *policy, struct workers *workers, struct audit **out,
               struct err *err)
{
    bool off = strcmp(policy->audit.sink, "off") == 0;
    struct audit *audit = mem_alloc(sizeof *audit);
    *audit = (struct audit){
        .store_code = !off && policy->audit.store_code,
        .key_file = off ? NULL : mem_strdup(policy->audit.key_file),
        .workers = workers,
        .line = STAILQ_HEAD_INITIALIZER(audit->line),
    };
    int rc = off ? 0 : sink_open(policy, &audit->sink, err);
    if (rc == 0 && audit->store_code && !sink_folder(audit->sink))
        rc = err_set(err, -EROFS,
                     "audit.store_code needs a folder that can be written: set "
                     "XDG_STATE_HOME, or make audit.sink a file");
    if (rc < 0)
        close_sink(mem_take(&audit));
    *out = audit;
    return rc;
}

void audit_paths(const struct audit *audit, struct strlist *paths)
{
    if (!audit->sink)
        return;
    const char *own[] = {sink_file(audit->sink), sink_folder(audit->sink), audit->key_file};
    for (size_t i = 0; i < COUNT_OF(own); i++)
        if (own[i])
            strlist_add_unique(paths, own[i]);
    if (sink_file(audit->sink))
        logfile_add_rotated(sink_file(audit->sink), paths);
}

static void use_patiently(void *context)
{
    struct audit_ticket *ticket = context;
    ticket->rc = ticket->turn->use(ticket, false);
}

static void end_turn(void *context);

static void move_on(struct audit *audit)
{
    struct audit_ticket *first = STAILQ_FIRST(&audit->line);
    if (first)
        workers_add(audit->workers, (struct chore){use_patiently, end_turn, first});
    else if (audit->closing)
        workers_add(audit->workers, (struct chore){close_sink, NULL, audit});
}

static void end_turn(void *context)
{
    struct audit_ticket *ticket = context;
    STAILQ_REMOVE_HEAD(&ticket->audit->line, next);
    move_on(ticket->audit);
    ticket->turn->answer(ticket);
}

static void take_turn(struct audit_ticket *ticket, const struct turn *turn)
{
    struct audit *audit = ticket->audit;
    bool first = STAILQ_EMPTY(&audit->line);
    if (!audit->sink || (first && turn->use(ticket, true) == 0)) {
        turn->answer(ticket);
        return;
    }
    ticket->turn = turn;
    STAILQ_INSERT_TAIL(&audit->line, ticket, next);
    if (first)
        move_on(audit);
}

void audit_close(struct audit *audit)
{
    if (!audit)
        return;
    audit->closing = true;
    if (STAILQ_EMPTY(&audit->line))
        move_on(audit);
}

static struct audit_ticket *ticket_new(struct audit *audit, const struct audit_request *request)
{
    struct audit_ticket *ticket = mem_alloc(sizeof *ticket);
    ticket->audit = audit;
    ticket->touched = record_touched(request);
    ticket->metadata = tags_metadata(&request->tags);
    record_note_request(&ticket->start, request);
    return ticket;
}

static void ticket_free(struct audit_ticket *ticket)
{
    json_decref(ticket->touched);
    json_decref(ticket->metadata);
    json_decref(ticket->json);
    buf_free(&ticket->record.line);
    free(ticket);
}

static int enter(struct audit_ticket *ticket, bool briefly)
{
    struct sink *sink = ticket->audit->sink;
    int rc = sink_check(sink, briefly, &ticket->err);
    return rc < 0 ? rc
                  : sink_enter(sink, &ticket->start, briefly, &ticket->record.slot, &ticket->err);
}

static void answer_begun(struct audit_ticket *ticket)
{
    bool failed = ticket->rc < 0;
    ticket->begun(ticket->context, failed ? NULL : ticket, failed ? &ticket->err : NULL);
    if (failed)
        ticket_free(ticket);
}

/* It takes no turn, so that long code holds up nobody else's record. */
static void digest_code(void *context)
{
    struct audit_ticket *ticket = context;
    record_note_code(&ticket->start, ticket->code);
    if (ticket->audit->store_code)
        ticket->rc = code_store_add(sink_folder(ticket->audit->sink), ticket->start.code_sha256,
                                    ticket->code, &ticket->err);
}

static void after_digest(void *context)
{
    static const struct turn beginning = {enter, answer_begun};
    struct audit_ticket *ticket = context;
    if (ticket->rc < 0)
        answer_begun(ticket);
    else
        take_turn(ticket, &beginning);
}

void audit_begin(struct audit *audit, const struct audit_request *request, audit_begun *begun,
                 void *context)
{
    struct audit_ticket *ticket = ticket_new(audit, request);
    ticket->code = request->code;
    ticket->begun = begun;
    ticket->context = context;
    if (request->code.len > SHORT_CODE_MAX) {
        workers_add(audit->workers, (struct chore){digest_code, after_digest, ticket});
        return;
    }
    digest_code(ticket);
    after_digest(ticket);
}

static void make_record(struct audit_ticket *ticket, const struct audit_outcome *outcome)
{
    if (outcome->touched) {
        json_decref(ticket->touched);
        ticket->touched = record_touched(&(struct audit_request){.touched = outcome->touched});
        ticket->start.touched_count = (uint32_t)outcome->touched->count;
    }
    ticket->json = record_new(&ticket->start, ticket->touched, ticket->metadata, outcome);
    memcpy(ticket->record.request_id, ticket->start.request_id, sizeof ticket->record.request_id);
    ticket->record.line = buf_with_max(RECORD_MAX);
    if (ticket->audit->sink)
        record_add_open(&ticket->record.line, ticket->json);
}

static int append(struct audit_ticket *ticket, bool briefly)
{
    return sink_append(ticket->audit->sink, &ticket->record, briefly, &ticket->link, &ticket->err);
}

static void answer_written(struct audit_ticket *ticket)
{
    bool failed = ticket->rc < 0;
    if (!failed && ticket->link.head.seq)
        json_object_set_new_nocheck(ticket->json, "chain", chain_to_json(&ticket->link));
    ticket->written(ticket->context, failed ? NULL : ticket->json, failed ? &ticket->err : NULL);
    ticket_free(ticket);
}

void audit_finish(struct audit_ticket *ticket, const struct audit_outcome *outcome,
                  audit_written *written, void *context)
{
    static const struct turn finishing = {append, answer_written};
    ticket->written = written;
    ticket->context = context;
    make_record(ticket, outcome);
    take_turn(ticket, &finishing);
}

/* With a slot, it leaves an `interrupted` record even if the engine ends before the sink mends. */
static int enter_and_append(struct audit_ticket *ticket, bool briefly)
{
    struct sink *sink = ticket->audit->sink;
    if (!ticket->record.slot.journal_serial)
        sink_enter(sink, &ticket->start, briefly, &ticket->record.slot, NULL);
    int rc = sink_check(sink, briefly, NULL);
    return rc < 0 && briefly ? rc : append(ticket, briefly);
}

void audit_note(struct audit *audit, const struct audit_request *request,
                const struct audit_outcome *outcome)
{
    static const struct turn noting = {enter_and_append, ticket_free};
    struct audit_ticket *ticket = ticket_new(audit, request);
    record_note_code(&ticket->start, request->code);
    make_record(ticket, outcome);
    take_turn(ticket, &noting);
}
