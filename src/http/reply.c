#include "http/reply.h"

#include "base/codec.h"

void http_write_reply_head(struct buf *into, const struct http_reply *reply,
                           struct http_framing framing, bool closing)
{
    http_write_status(into, reply->status, NULL);
    if (reply->type)
        http_write_type(into, reply->type);
    if (reply->status != 101 && reply->status != 204)
        http_write_framing(into, framing);
    if (reply->status == 101)
        buf_add_text(into, HTTP_UPGRADE_FIELDS);
    else if (closing)
        http_write_field(into, "Connection", "close");
    buf_add_text(into, reply->headers ? reply->headers : "");
    http_write_head_end(into);
}

void http_write_problem(struct buf *into, int status, const char *detail)
{
    json_auto_t *problem =
        json_pack("{ss ss si so}", "type", "about:blank", "title", http_reason(status), "status",
                  status, "detail", codec_json_string(detail));
    codec_add_json(into, problem);
}
