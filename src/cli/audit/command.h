/* The commands of `fumehood audit`. */
#pragma once

int audit_verify(int argc, char **argv);
int audit_query(int argc, char **argv);
int audit_alerts(int argc, char **argv);
int audit_report(int argc, char **argv);
