#include "audit/audit.h"

#include "audit/sink.h"
#include "base/fd.h"
#include "base/path.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct audit_ticket {
    struct record_start start;
    json_t *touched;
    int slot;
    unsigned journal_serial;
    json_t *record;            /* once the sink has refused it */
    struct audit_ticket *next; /* in the backlog */
};

struct audit {
    bool off;
    bool store_code;
    char *key_file;
    struct sink sink;
    unsigned journal_serial;      /* a slot means nothing in a later journal */
    struct audit_ticket *backlog; /* what the sink refused, oldest first */
};

int audit_open(const struct policy *policy, struct audit **out, struct err *err)
{
    struct audit *audit = mem_alloc(sizeof *audit);
    audit->off = strcmp(policy->audit.sink, "off") == 0;
    audit->store_code = policy->audit.store_code;
    audit->key_file = mem_strdup(policy->audit.key_file);
    int rc = 0;
    if (!audit->off && (rc = sink_open(&audit->sink, policy, err)) == 0)
        rc = sink_recover(&audit->sink, err);
    if (rc == 0 && !audit->off && audit->store_code && !audit->sink.folder)
        rc = err_set(err, -EROFS,
                     "audit.store_code needs a folder that can be written: set "
                     "XDG_STATE_HOME, or make audit.sink a file");
    if (rc < 0)
        audit_close(audit);
    *out = rc < 0 ? NULL : audit;
    return rc;
}

static void drop_oldest(struct audit *audit)
{
    struct audit_ticket *ticket = audit->backlog;
    audit->backlog = ticket->next;
    json_decref(ticket->record);
    free(ticket);
}

static int write_backlog(struct audit *audit, struct err *err)
{
    for (const struct audit_ticket *ticket; (ticket = audit->backlog); drop_oldest(audit)) {
        int slot = ticket->journal_serial == audit->journal_serial ? ticket->slot : JOURNAL_NO_SLOT;
        int rc = sink_append(&audit->sink, ticket->record, slot, err);
        if (rc < 0)
            return rc;
    }
    return 0;
}

void audit_close(struct audit *audit)
{
    if (!audit)
        return;
    /* What still can't be written stays in the journal, and becomes `interrupted`. */
    write_backlog(audit, NULL);
    while (audit->backlog)
        drop_oldest(audit);
    if (!audit->off)
        sink_close(&audit->sink);
    free(audit->key_file);
    free(audit);
}

void audit_paths(const struct audit *audit, struct strlist *paths)
{
    const char *own[] = {audit->sink.log.path, audit->sink.folder, audit->key_file};
    for (size_t i = 0; i < COUNT_OF(own) && !audit->off; i++)
        if (own[i])
            strlist_add_unique(paths, own[i]);
    if (audit->sink.log.path)
        logfile_add_rotated(audit->sink.log.path, paths);
}

/* Under another name first, so that a file named by a hash is always whole. */
static int store_code(const char *folder, const char *hash, struct bytes code, struct err *err)
{
    AUTO_FREE char *store = mem_printf("%s/code", folder);
    AUTO_FREE char *path = mem_printf("%s/%s", store, hash);
    struct stat info;
    if (stat(path, &info) == 0 && (size_t)info.st_size == code.len)
        return 0;
    AUTO_FREE char *draft = mem_printf("%s/.draft-XXXXXX", store);
    int rc = path_make_dirs(AT_FDCWD, store, 0700);
    AUTO_FD fd = rc < 0 ? -1 : mkostemp(draft, O_CLOEXEC);
    if (rc == 0)
        rc = fd < 0 ? -errno : fd_write_all(fd, code.data, code.len);
    if (rc == 0 && rename(draft, path) < 0)
        rc = -errno;
    if (rc < 0 && fd >= 0)
        unlink(draft);
    return rc < 0 ? err_set(err, rc, "can't store the code for the audit log in %s: %s", store,
                            strerror(-rc))
                  : 0;
}

static int enter(struct audit *audit, struct audit_ticket *ticket, struct bytes code,
                 struct err *err)
{
    struct sink *sink = &audit->sink;
    bool renewed = false;
    int rc = sink_check(sink, &renewed, err);
    audit->journal_serial += renewed;
    if (rc < 0 || (rc = write_backlog(audit, err)) < 0)
        return rc;
    if (audit->store_code &&
        (rc = store_code(sink->folder, ticket->start.code_sha256, code, err)) < 0)
        return rc;
    ticket->journal_serial = audit->journal_serial;
    ticket->slot = journal_enter(&sink->journal, &ticket->start);
    if (ticket->slot < 0)
        return err_set(err, ticket->slot, "can't write the journal of the audit log %s: %s",
                       sink->name, strerror(-ticket->slot));
    return 0;
}

int audit_begin(struct audit *audit, const struct audit_request *request,
                struct audit_ticket **ticket, struct err *err)
{
    AUTO_FREE struct audit_ticket *made = mem_alloc(sizeof *made);
    record_begin(&made->start, request);
    int rc = audit->off ? 0 : enter(audit, made, request->code, err);
    made->touched = rc < 0 ? NULL : record_touched(request);
    *ticket = rc < 0 ? NULL : mem_take(&made);
    return rc;
}

int audit_finish(struct audit *audit, struct audit_ticket *ticket,
                 const struct audit_outcome *outcome, json_t **record, struct err *err)
{
    json_t *made = record_new(&ticket->start, ticket->touched, outcome);
    json_decref(mem_take(&ticket->touched));
    ticket->record = json_incref(made);
    struct audit_ticket **last = &audit->backlog;
    while (*last)
        last = &(*last)->next;
    *last = ticket;

    int rc = 0;
    if (audit->off)
        drop_oldest(audit);
    else
        rc = write_backlog(audit, err);
    if (record)
        *record = rc < 0 ? NULL : json_incref(made);
    json_decref(made);
    return rc;
}

void audit_note(struct audit *audit, const struct audit_request *request,
                const struct audit_outcome *outcome)
{
    struct audit_ticket *ticket = mem_alloc(sizeof *ticket);
    record_begin(&ticket->start, request);
    ticket->touched = record_touched(request);
    if (!audit->off && enter(audit, ticket, request->code, NULL) < 0) {
        /* With a slot, it leaves an `interrupted` record even if the engine ends first. */
        int slot = journal_enter(&audit->sink.journal, &ticket->start);
        ticket->slot = slot < 0 ? JOURNAL_NO_SLOT : slot;
        ticket->journal_serial = audit->journal_serial;
    }
    audit_finish(audit, ticket, outcome, NULL, NULL);
}
