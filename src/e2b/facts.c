#include "e2b/facts.h"

#include "base/member.h"
#include "e2b/wire.h"

#include <sodium.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

/* Clients go by it: it has raw and gzip uploads, and no metadata on files. */
#define ENVD_VERSION "0.5.7"
#define KEPT_FORMAT 1

int64_t e2b_now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void make_token(char token[E2B_TOKEN_SIZE])
{
    unsigned char secret[E2B_TOKEN_SIZE / 2];
    randombytes_buf(secret, sizeof secret);
    sodium_bin2hex(token, E2B_TOKEN_SIZE, secret, sizeof secret);
}

bool e2b_token_is(const char token[E2B_TOKEN_SIZE], const char *given)
{
    return given && strlen(given) == E2B_TOKEN_SIZE - 1 &&
           sodium_memcmp(token, given, E2B_TOKEN_SIZE - 1) == 0;
}

/* Where there is no limit, a sandbox has what the host has. */
static void take_size(struct e2b_facts *facts, const struct limits *limits)
{
    uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    facts->cpus = limits->millicpus == UNLIMITED ? (uint64_t)sysconf(_SC_NPROCESSORS_ONLN)
                                                 : (limits->millicpus + 999) / 1000;
    facts->memory_mib = (limits->memory_bytes == UNLIMITED ? memory : limits->memory_bytes) / MIB;
    facts->disk_mib = limits->disk_bytes == UNLIMITED ? 0 : limits->disk_bytes / MIB;
}

struct e2b_facts e2b_facts_new(const char *id, const struct e2b_terms *terms,
                               const struct policy *policy, json_t *metadata)
{
    struct e2b_facts facts = {.terms = e2b_terms_copy(terms),
                              .metadata = json_deep_copy(metadata),
                              .started_us = e2b_now_us()};
    snprintf(facts.id, sizeof facts.id, "%s", id);
    make_token(facts.access_token);
    make_token(facts.traffic_token);
    take_size(&facts, &policy->limits);
    return facts;
}

void e2b_facts_free(struct e2b_facts *facts)
{
    e2b_terms_free(&facts->terms);
    json_decref(facts->metadata);
    free(facts->idempotency_key);
    sodium_memzero(facts, sizeof *facts);
}

json_t *e2b_facts_show(const struct e2b_facts *facts)
{
    const struct e2b_terms *terms = &facts->terms;
    json_int_t retention_s = (json_int_t)terms->retention_s;
    return json_pack(
        "{ss ss ss ss ss so so ss sI sI sI so* sb so* s{sb ss} so? so?}", "sandboxID", facts->id,
        "templateID", terms->template, "alias", terms->template, "clientID", "fumehood",
        "envdVersion", ENVD_VERSION, "startedAt", e2b_time(facts->started_us / 1000), "endAt",
        e2b_time(facts->ends_ms), "state", facts->paused ? "paused" : "running", "cpuCount",
        (json_int_t)facts->cpus, "memoryMB", (json_int_t)facts->memory_mib, "diskSizeMB",
        (json_int_t)facts->disk_mib, "metadata", json_deep_copy(facts->metadata),
        "allowInternetAccess", !terms->offline, "network", json_deep_copy(terms->network),
        "lifecycle", "autoResume", terms->auto_resume, "onTimeout",
        terms->auto_pause ? "pause" : "kill", "pausedRetentionSeconds",
        retention_s ? json_integer(retention_s) : NULL, "expiresAt",
        retention_s && facts->paused ? e2b_time(facts->ends_ms + 1000 * retention_s) : NULL);
}

json_t *e2b_facts_show_with_tokens(const struct e2b_facts *facts)
{
    json_t *shown = e2b_facts_show(facts);
    json_object_set_new(shown, "envdAccessToken", json_string(facts->access_token));
    json_object_set_new(shown, "trafficAccessToken", json_string(facts->traffic_token));
    return shown;
}

char *e2b_facts_write(const struct e2b_facts *facts)
{
    const struct e2b_terms *terms = &facts->terms;
    json_auto_t *kept = json_pack(
        "{si ss ss ss sb sb sb sb sI ss* sO* sI sI sI sI}", "e2b", KEPT_FORMAT, "access_token",
        facts->access_token, "traffic_token", facts->traffic_token, "template", terms->template,
        "auto_pause", terms->auto_pause, "auto_resume", terms->auto_resume, "private_ports",
        terms->private_ports, "offline", terms->offline, "retention_s",
        (json_int_t)terms->retention_s, "port_host", terms->port_host, "network", terms->network,
        "cpus", (json_int_t)facts->cpus, "memory_mib", (json_int_t)facts->memory_mib, "disk_mib",
        (json_int_t)facts->disk_mib, "started_us", (json_int_t)facts->started_us);
    AUTO_BUF text = buf_with_max(GIB);
    codec_add_json(&text, kept);
    return mem_strdup(buf_text(&text));
}

static bool copy_exactly(char *into, size_t size, const char *text)
{
    return text && strlen(text) == size - 1 && memcpy(into, text, size);
}

static uint64_t count_in(const json_t *kept, const char *key, uint64_t max)
{
    uint64_t count = 0;
    e2b_read_number(kept, key, max, &count, NULL);
    return count;
}

static struct e2b_terms read_terms(const json_t *kept)
{
    struct e2b_terms borrowed = {
        .template = (char *)member_text_or(kept, "template", ""),
        .auto_pause = json_is_true(json_object_get(kept, "auto_pause")),
        .auto_resume = json_is_true(json_object_get(kept, "auto_resume")),
        .retention_s = count_in(kept, "retention_s", UINT32_MAX),
        .private_ports = json_is_true(json_object_get(kept, "private_ports")),
        .port_host = (char *)member_text(kept, "port_host"),
        .offline = json_is_true(json_object_get(kept, "offline")),
        .network = json_object_get(kept, "network"),
    };
    return e2b_terms_copy(&borrowed);
}

bool e2b_facts_read(const json_t *description, struct e2b_facts *out)
{
    json_auto_t *kept = json_loads(member_text_or(description, "attachment", ""), 0, NULL);
    *out = (struct e2b_facts){.paused = true, .ends_ms = e2b_now_us() / 1000};
    if (count_in(kept, "e2b", KEPT_FORMAT) != KEPT_FORMAT ||
        !copy_exactly(out->id, sizeof out->id, member_text(description, "session_id")) ||
        !copy_exactly(out->access_token, E2B_TOKEN_SIZE, member_text(kept, "access_token")) ||
        !copy_exactly(out->traffic_token, E2B_TOKEN_SIZE, member_text(kept, "traffic_token")))
        return false;
    out->terms = read_terms(kept);
    out->metadata = json_deep_copy(json_object_get(description, "metadata"));
    out->cpus = count_in(kept, "cpus", UINT32_MAX);
    out->memory_mib = count_in(kept, "memory_mib", UINT32_MAX);
    out->disk_mib = count_in(kept, "disk_mib", UINT32_MAX);
    out->started_us = json_integer_value(json_object_get(kept, "started_us"));
    return true;
}
