/* The helper of egress/tls_bridge.h. */
#pragma once

int bridge_main(int argc, char **argv);
