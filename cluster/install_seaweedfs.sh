#!/bin/sh
# Install SeaweedFS, the S3 server of the local cluster, under .tools/ unless `weed` is already there or on PATH.
set -eu
prefix="$(cd "$(dirname "$0")/.." && pwd)/.tools/seaweedfs"

if command -v weed >/dev/null || [ -x "$prefix/bin/weed" ]; then
    exit 0
fi
for installer in micromamba mamba conda; do
    if command -v "$installer" >/dev/null; then
        exec "$installer" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge 'seaweedfs>=4.18'
    fi
done
echo "error: the local cluster needs SeaweedFS. Put \`weed\` on PATH, or install micromamba and run this again." >&2
exit 1
