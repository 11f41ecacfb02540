#!/usr/bin/env python3
"""Prints a CycloneDX bill of materials for the fumehood binary in a CMake build folder.

A scanner can't see the libraries inside a static binary, so this names each, with the version of
the distribution's package that it came from. Run it on the machine that made the build.
"""

import argparse
import json
import platform
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any
from urllib.parse import quote

# By the name that CMake looks for: the project's own name, and its licence.
LIBRARIES = {
    "event": ("libevent", "BSD-3-Clause"),
    "expat": ("expat", "MIT"),
    "jansson": ("jansson", "MIT"),
    "sodium": ("libsodium", "ISC"),
    "yaml": ("libyaml", "MIT"),
    "z": ("zlib", "Zlib"),
}
RUNTIME = {
    "libc.a": ("glibc", "LGPL-2.1-or-later"),
    "libgcc.a": ("libgcc", "GPL-3.0-or-later WITH GCC-exception-3.1"),
}


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def read_cache(build: Path) -> dict[str, str]:
    lines = (build / "CMakeCache.txt").read_text().splitlines()
    entries = (line.split("=", 1) for line in lines if "=" in line and line[0] not in "#/")
    return {key.split(":")[0]: value for key, value in entries}


def package_of(file: Path) -> tuple[str, str]:
    """The version and the package URL of the package that owns the file."""
    if shutil.which("dpkg-query"):
        owner = output_of("dpkg-query", "--search", file).split(": ")[0]
        fields = "${Package} ${Version} ${Architecture} ${source:Package}"
        kind, found = "deb", output_of("dpkg-query", "--show", "--showformat", fields, owner)
    else:
        fields = "%{NAME} %{VERSION}-%{RELEASE} %{ARCH} %{SOURCERPM}"
        kind, found = "rpm", output_of("rpm", "--query", "--file", "--queryformat", fields, file)
    name, version, architecture, source = (quote(word, safe="") for word in found.split())
    system = platform.freedesktop_os_release()
    release = f"{system['ID']}-{system.get('VERSION_ID', 'unstable')}"
    return found.split()[1], (
        f"pkg:{kind}/{system['ID']}/{name}@{version}"
        f"?arch={architecture}&distro={release}&upstream={source}"
    )


def library(name: str, licence: str, file: str, linkage: str) -> dict[str, Any]:
    version, url = package_of(Path(file).resolve())
    return {
        "type": "library",
        "bom-ref": name,
        "name": name,
        "version": version,
        "purl": url,
        "licenses": [{"expression": licence}],
        "properties": [{"name": "fumehood:linkage", "value": linkage}],
    }


def linkage_of(binary: Path) -> str:
    return "shared" if "(NEEDED)" in output_of("readelf", "--dynamic", binary) else "static"


def openssl(cache: dict[str, str], build: Path) -> dict[str, Any]:
    """It is in a program of its own, which the binary embeds."""
    linkage = linkage_of(build / "fumehood-tls")
    return library("openssl", "Apache-2.0", cache[f"ssl_{linkage.upper()}"], linkage)


def libraries(cache: dict[str, str], binary: Path) -> list[dict[str, Any]]:
    linkage = linkage_of(binary)
    files = {about: cache[f"{name}_{linkage.upper()}"] for name, about in LIBRARIES.items()}
    for name, about in RUNTIME.items():
        files[about] = output_of(cache["CMAKE_C_COMPILER"], f"-print-file-name={name}")
    header = library("xxhash", "BSD-2-Clause", cache["xxhash_INCLUDE"] + "/xxhash.h", "static")
    return [*(library(*about, file, linkage) for about, file in files.items()), header]


def bill(build: Path) -> dict[str, Any]:
    cache = read_cache(build)
    binary = build / "fumehood"
    components = [*libraries(cache, binary), openssl(cache, build)]
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.5",
        "version": 1,
        "metadata": {
            "component": {
                "type": "application",
                "bom-ref": "fumehood",
                "name": "fumehood",
                "version": cache["CMAKE_PROJECT_VERSION"],
                "licenses": [{"expression": "Apache-2.0"}],
            }
        },
        "components": components,
        "dependencies": [{"ref": "fumehood", "dependsOn": [each["name"] for each in components]}],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder")
    try:
        print(json.dumps(bill(parser.parse_args().build), indent=2))
    except subprocess.CalledProcessError as error:
        sys.exit(f"sbom.py: {error.stderr.strip() or error}")
    except OSError as error:
        sys.exit(f"sbom.py: {error}")


if __name__ == "__main__":
    main()
