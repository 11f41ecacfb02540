#include "snapshot/description.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct buf written(const struct snapshot_description *description)
{
    struct buf text = buf_with_max(GIB);
    if (snapshot_description_write(description, &text) < 0)
        abort();
    return text;
}

/* Whatever is taken can be shown, and is written in a way that reads back the same. */
static void read_twice(struct bytes text)
{
    struct err err;
    AUTO_DESCRIPTION first = {0};
    AUTO_DESCRIPTION second = {0};
    if (snapshot_description_read(text, &first, &err) < 0)
        return;
    json_auto_t *shown = snapshot_description_show(&first);
    AUTO_BUF once = written(&first);
    if (!shown || snapshot_description_read(buf_bytes(&once), &second, &err) < 0)
        abort();
    AUTO_BUF twice = written(&second);
    if (once.len != twice.len || memcmp(once.data, twice.data, once.len) != 0)
        abort();
}

/* A checksum would stop nearly all at the first line, so the input also goes in with a true one. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes input = {(const char *)data, size};
    char sum[PART_SUM_SIZE];
    part_sum(sum, input);
    AUTO_BUF forged = buf_with_max(GIB);
    buf_printf(&forged, "fumehood-snapshot %d %s\n", SNAPSHOT_FORMAT, sum);
    buf_add(&forged, data, size);
    read_twice(buf_bytes(&forged));
    read_twice(input);
    return 0;
}
