/* A listing, a page at a time. A page's token is the place of its last item, so that one which is
 * added or removed meanwhile moves no other. */
#pragma once

#include "server/call.h"

/* Items are in the order of these. */
struct e2b_page_item {
    int64_t place;
    json_t *shown;
};

struct e2b_page {
    struct e2b_page_item *items;
    size_t count;
};

/* Takes over `shown`. */
void e2b_page_add(struct e2b_page *page, int64_t place, json_t *shown);
void e2b_page_free(struct e2b_page *page);
/* Answers with those that the query's `limit`, `nextToken` and `order` ask for. */
void e2b_page_reply(struct e2b_page *page, struct api_call *call);
