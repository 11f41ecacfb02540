/* Reads the elements of an XML document, without their attributes. An element is an object that has
 * an array of its children for each of their names. */
#pragma once

#include "base/codec.h"
#include "base/err.h"

/* The root element, or NULL. No error quotes the text. */
json_t *xml_parse(const char *text, struct err *err);
/* The first child of that name, or NULL. Each of these accepts NULL. */
const json_t *xml_child(const json_t *element, const char *name);
/* The array of those named `item` in the first child named `list`, or NULL. */
const json_t *xml_list(const json_t *element, const char *list, const char *item);
/* Its own text, borrowed. */
const char *xml_text(const json_t *element);
