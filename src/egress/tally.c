#include "egress/tally.h"

#include "base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int tally_create(void)
{
    /* Sealed, since the engine would die of SIGBUS if it shrank. */
    AUTO_FD fd = memfd_create("fumehood-tally", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || ftruncate(fd, sizeof(struct tally)) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
        return -errno;
    return fd_take(&fd);
}

struct tally *tally_map(int fd)
{
    void *memory = mmap(NULL, sizeof(struct tally), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

void tally_unmap(struct tally *tally)
{
    if (tally)
        munmap(tally, sizeof *tally);
}

static bool has_news(const struct tally_row *row)
{
    return row->connections || row->sent || row->received || row->secrets;
}

static bool spend(struct tally *tally, uint64_t cost)
{
    return atomic_fetch_add(&tally->record_bytes, cost) + cost <= TALLY_RECORD_MAX;
}

static bool spend_record(struct tally *tally, const struct target *target)
{
    return spend(tally, TALLY_ROW_JSON + strlen(target->host));
}

static struct tally_row *find_row(struct tally *tally, const struct target *target,
                                  enum verdict verdict)
{
    struct tally_row *spare = NULL;
    for (size_t i = 0; i < tally->used; i++) {
        struct tally_row *row = &tally->rows[i];
        if (!row->users && row->round != tally->round && !has_news(row))
            spare = spare ? spare : row;
        else if (row->port == target->port && row->verdict == verdict &&
                 strcmp(row->host, target->host) == 0)
            return row->round == tally->round || spend_record(tally, target) ? row : NULL;
    }
    if ((!spare && tally->used == TALLY_ROWS) || !spend_record(tally, target))
        return NULL;
    struct tally_row *row = spare ? spare : &tally->rows[tally->used++];
    row->verdict = verdict;
    row->port = target->port;
    memcpy(row->host, target->host, sizeof row->host);
    row->address[0] = row->detail[0] = '\0';
    return row;
}

struct tally_row *tally_note(struct tally *tally, const struct target *target, enum verdict verdict)
{
    struct tally_row *row = find_row(tally, target, verdict);
    if (!row) {
        tally->unrecorded++;
        return NULL;
    }
    row->round = tally->round;
    row->connections++;
    return row;
}

void tally_retract(struct tally *tally, struct tally_row *row)
{
    row->round = tally->round;
    uint64_t count = row->connections;
    if (count)
        atomic_compare_exchange_strong(&row->connections, &count, count - 1);
}

enum verdict tally_charge(struct tally *tally, struct tally_row *row, bool sent, size_t len,
                          uint64_t max)
{
    if (len && atomic_fetch_add(&tally->bytes, len) + len > max)
        return VERDICT_BYTES;
    *(sent ? &row->sent : &row->received) += len;
    return VERDICT_ALLOWED;
}

enum verdict tally_note_secrets(struct tally *tally, struct tally_row *row,
                                const struct secrets *all, uint64_t chosen)
{
    uint64_t added = chosen & ~row->secrets;
    for (size_t i = 0; i < all->count; i++)
        if ((added >> i & 1) &&
            !spend(tally, sizeof ",\"secrets\":[\"\"]" + strlen(all->items[i].name))) {
            tally->unrecorded++;
            return VERDICT_DESTINATIONS;
        }
    row->secrets |= chosen;
    return VERDICT_ALLOWED;
}

static void copy_printable(char *into, const volatile char *from, size_t size, bool spaces)
{
    for (size_t i = 0; i + 1 < size; i++) {
        char c = from[i];
        if (c < (spaces ? ' ' : '!') || c > '~')
            return;
        into[i] = c;
    }
}

bool tally_take(struct tally *tally, size_t *cursor, struct tally_entry *out)
{
    while (*cursor < tally->used && *cursor < TALLY_ROWS) {
        struct tally_row *row = &tally->rows[(*cursor)++];
        if (!has_news(row))
            continue;
        uint32_t verdict = *(volatile uint32_t *)&row->verdict;
        *out = (struct tally_entry){
            .target.port = row->port,
            .verdict = verdict < VERDICT_COUNT ? verdict : VERDICT_PROXY_FAILED,
        };
        copy_printable(out->target.host, row->host, sizeof row->host, false);
        copy_printable(out->address, row->address, sizeof row->address, false);
        copy_printable(out->detail, row->detail, sizeof row->detail, true);
        out->target.numeric = ip_parse(out->target.host, &out->target.address);
        /* Last, because the proxy may reuse the row once these are zero. */
        out->connections = atomic_exchange(&row->connections, 0);
        out->secrets = atomic_exchange(&row->secrets, 0);
        out->sent = atomic_exchange(&row->sent, 0);
        out->received = atomic_exchange(&row->received, 0);
        return true;
    }
    return false;
}

uint64_t tally_end_round(struct tally *tally)
{
    tally->connections = 0;
    tally->bytes = 0;
    tally->record_bytes = 0;
    tally->round++;
    return atomic_exchange(&tally->unrecorded, 0);
}
