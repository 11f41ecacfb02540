/* The role that answers egress/authority.h. */
#pragma once

int authority_maker_main(int argc, char **argv);
