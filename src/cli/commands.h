/* One function for each subcommand. argv[0] is the subcommand's name; each returns the exit status.
 */
#pragma once

#include "cli/exit_status.h"

int command_run(int argc, char **argv);
int command_exec(int argc, char **argv);
int command_changes(int argc, char **argv);
int command_snapshots(int argc, char **argv);
int command_check(int argc, char **argv);
int command_policy(int argc, char **argv);
int command_serve(int argc, char **argv);
int command_token(int argc, char **argv);
int command_mcp(int argc, char **argv);
int command_doctor(int argc, char **argv);
int command_selftest(int argc, char **argv);
int command_setup(int argc, char **argv);
int command_audit(int argc, char **argv);
