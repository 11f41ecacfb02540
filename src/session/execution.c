#include "session/execution.h"

#include "run/delivery.h"

#include <signal.h>
#include <sys/wait.h>

bool execution_attach_input(const struct execution_order *order, struct frame_stream *stream,
                            struct writer **writer)
{
    const struct input_file *file = order->staging->input;
    int ends[2] = {file ? input_file_open(file) : -1, -1};
    if (file ? ends[0] < 0 : box_plan_make_pipe(box_plan(order->parts->box), ends, 1) < 0)
        return false;
    if (!file) {
        *writer = writer_new(order->parts->events, ends[1]);
        writer_pour(*writer, run_program(order->run)->request.input);
    }
    frame_stream_attach(stream, ends[0]);
    return true;
}

void execution_take_done(const struct execution_order *order, const struct frame *frame)
{
    const struct meter *meter = box_meter(order->parts->box);
    run_stop_clock(order->run, (uint64_t)frame_get_number(frame, "at_us", 0));
    order->end->status = W_EXITCODE((int)(frame_get_number(frame, "exit_code", 1) & 0xff), 0);
    order->end->peak_bytes = meter_read_peak(meter);
    if (!meter_counts_all_cpu(meter))
        order->end->unseen_cpu_us = (uint64_t)frame_get_number(frame, "cpu_us", 0) & INT64_MAX >> 8;
}

void execution_take_exit(const struct execution_order *order, const struct exit_notice *notice)
{
    uint64_t counted = meter_read_peak(box_meter(order->parts->box));
    run_stop_clock(order->run, notice->at_us);
    order->end->status = notice->status;
    order->end->peak_bytes = counted ? counted : notice->peak_bytes;
}

char *execution_take_box_end(const struct session_parts *parts, struct run_end *end)
{
    const struct box_state *box = box_state(parts->box);
    end->limit = NULL;
    end->fault = box->failed ? box->why : (struct err){0};
    if (end->status < 0 || (end->status == 0 && box_is_lost(parts->box)))
        end->status = box->status > 0 ? box->status : SIGKILL;
    return mem_printf("%s; its variables and files are lost", gate_refusal(parts->gate)->text);
}

void execution_charge_staged(const struct session_parts *parts, const struct request *request)
{
    uint64_t bytes = request->filename ? delivery_space(request->filename, request->code.len) : 0;
    for (size_t i = 0; i < request->file_count; i++)
        bytes += delivery_space(request->files[i].path, request->files[i].content.len);
    box_charge(parts->box, bytes);
}

void execution_pass_news(const struct session_parts *parts, struct run *run)
{
    for (size_t i = 0; i < parts->news->count; i++)
        run_warn(run, parts->news->items[i]);
    strlist_free(parts->news);
}
