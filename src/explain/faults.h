/* Reads how a run failed, from its uncaught exception or from the end of its standard error. */
#pragma once

#include "explain/evidence.h"

/* Beside errno's values. */
enum {
    FAULT_UNRESOLVED = 1000, /* a host name */
    FAULT_UNCONNECTED,       /* with no word on why */
    FAULT_NO_INDEX,          /* pip found no version at all */
    FAULT_NO_TASK,           /* a process or thread could not be made */
    FAULT_UNMAPPED,          /* a shared library could not be mapped */
    FAULT_BUG,               /* the program's own mistake */
};

enum intent { INTENT_UNKNOWN, INTENT_READ, INTENT_WRITE, INTENT_EXECUTE, INTENT_CONNECT };

#define FAULT_TEXT_SIZE 1024

/* Text that does not fit is cut; what is not known is empty. */
struct fault {
    int error;
    enum intent intent;
    char path[FAULT_TEXT_SIZE];
    char path2[FAULT_TEXT_SIZE];
    char address[FAULT_TEXT_SIZE]; /* HOST or HOST:PORT */
    char context[FAULT_TEXT_SIZE]; /* the line of code that failed, or the line of the message */
};

/* Calls `judge` for each fault, from the one that ended the run backwards, until it returns false
 * or the program's own mistake is met: what came before that is not why the run failed. Returns
 * whether it met one. */
bool faults_visit(const struct evidence *evidence,
                  bool (*judge)(void *context, const struct fault *fault), void *context);
/* The first of the NULL-ended `parts` that `text` has, or NULL. */
const char *faults_mention(struct bytes text, const char *const *parts);

#define ANY_OF(...) ((const char *const[]){__VA_ARGS__, NULL})
