#include "mcp/redraws.h"

#include <string.h>

#define SCREEN_ROWS 64
#define DIGITS_MAX 4

/* `kind` is the byte itself, or an escape's last letter. `len` is 0 where there is none. */
struct control {
    char kind;
    size_t count;
    size_t len;
};

/* Rows are numbered from the start of the text. Those before `top` are in `out`. */
struct screen {
    struct buf *out;
    struct buf rows[SCREEN_ROWS];
    size_t top, row, last;
    bool at_start;
};

static struct control control_at(const char *at, const char *end)
{
    if (*at == '\n' || *at == '\r' || *at == '\b')
        return (struct control){.kind = *at, .len = 1};
    struct control found = {0};
    if (*at != '\x1b' || end - at < 3 || at[1] != '[')
        return found;
    const char *last = at + 2;
    for (; last < end - 1 && last < at + 2 + DIGITS_MAX && *last >= '0' && *last <= '9'; last++)
        found.count = found.count * 10 + (size_t)(*last - '0');
    found.kind = *last;
    found.len = *last && strchr("AFGK", *last) ? (size_t)(last + 1 - at) : 0;
    return found;
}

bool redraws_found(struct bytes text)
{
    for (const char *at = text.data, *end = at + text.len; at < end; at++) {
        if ((unsigned char)*at >= ' ' || *at == '\n')
            continue;
        if (control_at(at, end).len && !(*at == '\r' && at + 1 < end && at[1] == '\n'))
            return true;
    }
    return false;
}

static struct buf *row_at(struct screen *screen, size_t row)
{
    return &screen->rows[row % SCREEN_ROWS];
}

static void scroll(struct screen *screen, const char *ending)
{
    struct buf *row = row_at(screen, screen->top++);
    buf_add(screen->out, buf_text(row), row->len);
    buf_add_text(screen->out, ending);
    buf_truncate(row, 0);
}

static void write_text(struct screen *screen, const char *text, size_t len)
{
    struct buf *row = row_at(screen, screen->row);
    if (screen->at_start && row->len) {
        buf_truncate(row, 0);
        size_t blanks = 0;
        while (blanks < len && text[blanks] == ' ')
            blanks++;
        if (blanks == len)
            return;
    }
    buf_add(row, text, len);
    screen->at_start = false;
}

static void erase_character(struct buf *row)
{
    size_t len = row->len;
    while (len && ((unsigned char)row->data[--len] & 0xc0) == 0x80)
        continue;
    buf_truncate(row, len);
}

static void obey(struct screen *screen, struct control control)
{
    size_t up = control.count ? control.count : 1;
    if (control.kind == '\n' && screen->row++ == screen->last) {
        if (++screen->last - screen->top == SCREEN_ROWS)
            scroll(screen, "\n");
    } else if (control.kind == '\b') {
        erase_character(row_at(screen, screen->row));
    } else if (control.kind == 'K' && (screen->at_start || control.count)) {
        buf_truncate(row_at(screen, screen->row), 0);
    } else if (control.kind == 'A' || control.kind == 'F') {
        screen->row = screen->row - screen->top > up ? screen->row - up : screen->top;
    }
    screen->at_start |= strchr("\n\rFG", control.kind) != NULL;
}

void redraws_add_last_state(struct buf *out, struct bytes text)
{
    struct screen screen = {.out = out, .at_start = true};
    for (size_t i = 0; i < SCREEN_ROWS; i++)
        screen.rows[i] = buf_with_max(text.len);
    for (const char *at = text.data, *end = at + text.len; at < end;) {
        const char *start = at;
        struct control control = {0};
        while (at < end && !(control = control_at(at, end)).len)
            at++;
        if (at > start)
            write_text(&screen, start, (size_t)(at - start));
        if (control.len)
            obey(&screen, control);
        at += control.len;
    }
    while (screen.last > screen.row && !row_at(&screen, screen.last)->len)
        screen.last--;
    while (screen.top <= screen.last)
        scroll(&screen, screen.top < screen.last ? "\n" : "");
    for (size_t i = 0; i < SCREEN_ROWS; i++)
        buf_free(&screen.rows[i]);
}
