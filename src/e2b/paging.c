#include "e2b/paging.h"

#include <inttypes.h>
#include <stdio.h>

#define PAGE_MAX 100

void e2b_page_add(struct e2b_page *page, int64_t place, json_t *shown)
{
    page->items = mem_resize(page->items, page->count + 1, sizeof *page->items);
    page->items[page->count++] = (struct e2b_page_item){place, shown};
}

void e2b_page_free(struct e2b_page *page)
{
    for (size_t i = 0; i < page->count; i++)
        json_decref(page->items[i].shown);
    free(page->items);
}

static int compare_items(const void *left, const void *right)
{
    const struct e2b_page_item *a = left, *b = right;
    return (a->place > b->place) - (a->place < b->place);
}

static bool read_count(const struct api_call *call, const char *name, uint64_t *count)
{
    struct bytes text = http_query_value(api_head(call)->query, name);
    return !text.data || http_parse_number(text, count);
}

void e2b_page_reply(struct e2b_page *page, struct api_call *call)
{
    uint64_t limit = PAGE_MAX, after = 0;
    if (!read_count(call, "limit", &limit) || !limit || !read_count(call, "nextToken", &after)) {
        api_refuse(call, 400, "limit must be at least 1, and nextToken one that a page gave");
        return;
    }
    bool rises = bytes_equal(http_query_value(api_head(call)->query, "order"), "asc");
    if (page->count)
        qsort(page->items, page->count, sizeof *page->items, compare_items);
    json_auto_t *list = json_array();
    char headers[64] = "";
    for (size_t i = 0; i < page->count && !*headers; i++) {
        const struct e2b_page_item *item = &page->items[rises ? i : page->count - 1 - i];
        uint64_t place = (uint64_t)item->place;
        if (after && (rises ? place <= after : place >= after))
            continue;
        if (json_array_size(list) == limit || json_array_size(list) == PAGE_MAX)
            snprintf(headers, sizeof headers, "X-Next-Token: %" PRIu64 "\r\n", after);
        else
            json_array_append(list, item->shown);
        after = place;
    }
    api_reply_with(call, 200, headers, list);
}
