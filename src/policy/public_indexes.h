/* The indexes that package managers use when nothing else is set. */
#pragma once

#define PUBLIC_INDEX_PIP "https://pypi.org/simple"
#define PUBLIC_INDEX_NPM "https://registry.npmjs.org/"
#define PUBLIC_INDEX_CARGO "https://index.crates.io/"
#define PUBLIC_INDEX_GO "https://proxy.golang.org"
#define PUBLIC_INDEX_GO_SUMS "https://sum.golang.org"
#define PUBLIC_INDEX_MAVEN "https://repo.maven.apache.org/maven2"

/* HOST:PORT of the files of the index at `host`, where that is another; else NULL. */
const char *public_index_files(const char *host);
/* The entry of network.package_indexes that a run that asks for `host` is after, or NULL. A port
 * may follow the host. */
const char *public_index_tool(const char *host);
