#!/usr/bin/env bash
# Puts a released frit on the PATH of a job's later steps. action.yml sets the variables.
set -euo pipefail

fail() {
    echo "error: $*" >&2
    exit 1
}

case $RUNNER_OS-$RUNNER_ARCH in
    Linux-X64) system=x86_64-linux ;;
    Linux-ARM64) system=aarch64-linux ;;
    Windows-X64) system=x86_64-windows ;;
    *) fail "frit has no release for $RUNNER_OS on $RUNNER_ARCH" ;;
esac

if [[ -z $FROM ]]; then
    [[ -n $VERSION || $ACTION_REF != v*.*.* ]] || VERSION=$ACTION_REF
    FROM=$GITHUB_SERVER_URL/${ACTION_REPOSITORY:-$GITHUB_REPOSITORY}/releases
    case $VERSION in
        "" | latest) FROM+=/latest/download ;;
        *) FROM+=/download/$VERSION ;;
    esac
fi

folder=$(mktemp -d "$RUNNER_TEMP/frit.XXXXXX")
archive=frit-$system.tar.gz
for file in "$archive" "$archive.sha256"; do
    case $FROM in
        *://*) curl --fail --silent --show-error --location --retry 3 --output "$folder/$file" --url "$FROM/$file" ;;
        *) cp -- "$FROM/$file" "$folder" ;;
    esac || fail "cannot get $file; check the action's \`version\` and \`from\`"
done
cd "$folder"
sha256sum --check --status "$archive.sha256" || fail "$archive does not match its checksum"
tar -xzf "$archive"
echo "$folder/frit" >> "$GITHUB_PATH"
