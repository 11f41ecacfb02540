#include "run/accounts.h"

#include "base/text.h"

struct account {
    char *tenant;
    uint64_t cpu_us;
};

struct accounts {
    struct account *items;
    size_t count;
};

struct accounts *accounts_new(void)
{
    return mem_alloc(sizeof(struct accounts));
}

void accounts_free(struct accounts *accounts)
{
    for (size_t i = 0; i < accounts->count; i++)
        free(accounts->items[i].tenant);
    free(accounts->items);
    free(accounts);
}

/* The count, if there is none. */
static size_t place_of(const struct accounts *accounts, const char *tenant)
{
    size_t at = 0;
    while (at < accounts->count && !text_same(accounts->items[at].tenant, tenant))
        at++;
    return at;
}

void accounts_add(struct accounts *accounts, const char *tenant, uint64_t cpu_us)
{
    size_t at = place_of(accounts, tenant);
    if (at == accounts->count) {
        accounts->items = mem_resize(accounts->items, ++accounts->count, sizeof *accounts->items);
        accounts->items[at] = (struct account){mem_strdup(tenant)};
    }
    accounts->items[at].cpu_us += cpu_us;
}

uint64_t accounts_cpu_us(const struct accounts *accounts, const char *tenant)
{
    size_t at = place_of(accounts, tenant);
    return at < accounts->count ? accounts->items[at].cpu_us : 0;
}
