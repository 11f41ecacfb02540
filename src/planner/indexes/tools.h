/* One reader for each tool. Those that are declared for the fuzzer take a file's text. */
#pragma once

#include "planner/indexes/survey.h"

/* Names in the run's own folder. */
#define NPM_SETTINGS "indexes/npmrc"
#define CARGO_SOURCES "indexes/cargo.toml"
#define MAVEN_FOLDER "indexes/maven"
#define MAVEN_SETTINGS MAVEN_FOLDER "/settings.xml"

void pip_find(struct survey *survey);
void uv_find(struct survey *survey);
void npm_find(struct survey *survey);
void cargo_find(struct survey *survey);
void go_find(struct survey *survey);
void maven_find(struct survey *survey);

/* Applies one section of a pip.conf to `settings`, which are named as pip's variables. */
void pip_parse(struct bytes text, const char *section, struct strlist *settings);
/* Applies one .npmrc to `settings`, as KEY=VALUE. */
void npm_parse(const char *text, struct strlist *settings);
