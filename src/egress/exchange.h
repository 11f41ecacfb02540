/* What may pass on one connection through the proxy. It does no input or output, so that the
 * fuzzer can drive all of it.
 *
 * A connection carries one HTTP request, or is a tunnel. Many sites share an address, so the name
 * that the server will read, in TLS or in HTTP, must be the one that was allowed. */
#pragma once

#include "egress/verdict.h"
#include "http/body.h"

/* The most that one call takes. */
#define EXCHANGE_INPUT_MAX (64 * KIB)

enum client_phase {
    CLIENT_OPENING,  /* the request to the proxy */
    CLIENT_SNIFFING, /* a tunnel's first bytes */
    CLIENT_HELLO,
    CLIENT_HEAD, /* of a request inside a tunnel */
    CLIENT_BODY,
    CLIENT_DONE, /* nothing more passes */
    CLIENT_OPAQUE,
};

enum server_phase {
    SERVER_UPSTREAM, /* the answer of the operator's proxy to our CONNECT */
    SERVER_HEAD,
    SERVER_OPAQUE,
};

struct exchange {
    const char *upstream_fields; /* not NULL if we go through the operator's proxy */
    struct target target;        /* set once the client is past CLIENT_OPENING */
    struct target alias;         /* another name that the client may give it; no port if none */
    enum client_phase client;
    enum server_phase server;
    bool tunnel;
    bool direct;    /* a tunnel whose client knows of no proxy */
    bool greeted;   /* the server has spoken first, as none that speaks TLS does */
    bool inspected; /* it is for an inspector, so nothing more of the client's is read here */
    bool websocket;
    bool answered; /* the client is past the point where it would read an error of ours */
    struct http_body body;
    size_t passed; /* how much of `from_client` the server already has */
    struct buf from_client, from_server;
    struct buf to_client, to_server;
};

void exchange_init(struct exchange *exchange, const char *upstream_fields);
void exchange_free(struct exchange *exchange);
/* Reads up to the end of the request to the proxy, and from exchange_connected() on, the rest. */
enum verdict exchange_from_client(struct exchange *exchange, struct bytes data);
/* In the place of that request. */
enum verdict exchange_open_direct(struct exchange *exchange, struct bytes destination);
enum verdict exchange_connected(struct exchange *exchange);
enum verdict exchange_from_server(struct exchange *exchange, struct bytes data);
/* Tells the client why its connection goes no further. Only while it is not `answered`. */
void exchange_refuse(struct exchange *exchange, enum verdict verdict);
/* False while what the client sends would only pile up. */
bool exchange_wants_client(const struct exchange *exchange);
