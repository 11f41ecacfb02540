#include "planner/indexes/xml.h"

#include <expat.h>
#include <string.h>

#define TEXT_KEY "#"
#define TEXT_MAX MIB

enum { DEPTH_MAX = 64 };

struct tree {
    XML_Parser parser;
    json_t *open[DEPTH_MAX]; /* the first holds the root */
    size_t depth;
    struct buf text; /* since the last tag */
};

static void on_start(void *context, const char *name, const char **attributes)
{
    (void)attributes;
    struct tree *tree = context;
    if (++tree->depth >= DEPTH_MAX) {
        XML_StopParser(tree->parser, XML_FALSE);
        return;
    }
    json_t *parent = tree->open[tree->depth - 1];
    if (!json_object_get(parent, name))
        json_object_set_new_nocheck(parent, name, json_array());
    json_array_append_new(json_object_get(parent, name), tree->open[tree->depth] = json_object());
    buf_truncate(&tree->text, 0);
}

static void on_text(void *context, const char *text, int len)
{
    buf_add(&((struct tree *)context)->text, text, (size_t)len);
}

static void on_end(void *context, const char *name)
{
    (void)name;
    struct tree *tree = context;
    if (tree->depth < DEPTH_MAX)
        json_object_set_new(tree->open[tree->depth], TEXT_KEY,
                            codec_json_string(buf_text(&tree->text)));
    tree->depth--;
    buf_truncate(&tree->text, 0);
}

json_t *xml_parse(const char *text, struct err *err)
{
    json_auto_t *document = json_object();
    struct tree tree = {XML_ParserCreate(NULL), {document}, .text = buf_with_max(TEXT_MAX)};
    if (!tree.parser)
        abort();
    XML_SetUserData(tree.parser, &tree);
    XML_SetElementHandler(tree.parser, on_start, on_end);
    XML_SetCharacterDataHandler(tree.parser, on_text);
    text += strspn(text, " \t\r\n");
    bool good = XML_Parse(tree.parser, text, (int)strlen(text), XML_TRUE) == XML_STATUS_OK;
    if (!good)
        err_set(err, -EINVAL, "line %lu: %s", XML_GetCurrentLineNumber(tree.parser),
                XML_ErrorString(XML_GetErrorCode(tree.parser)));
    XML_ParserFree(tree.parser);
    buf_free(&tree.text);
    const json_t *roots = json_object_iter_value(json_object_iter(document));
    return good ? json_incref(json_array_get(roots, 0)) : NULL;
}

const json_t *xml_child(const json_t *element, const char *name)
{
    return json_array_get(json_object_get(element, name), 0);
}

const json_t *xml_list(const json_t *element, const char *list, const char *item)
{
    return json_object_get(xml_child(element, list), item);
}

const char *xml_text(const json_t *element)
{
    return json_string_value(json_object_get(element, TEXT_KEY));
}
