#!/usr/bin/env bash
# Makes sure that frit can run steps here, and else puts the remedy in the job's summary.
set -euo pipefail

case $PREPARE in
    auto) [[ ${RUNNER_ENVIRONMENT:-} != github-hosted ]] || PREPARE=true ;;
    true | false) ;;
    *) echo "error: \`prepare\` must be true, false or auto" >&2 && exit 2 ;;
esac

switch=kernel.apparmor_restrict_unprivileged_userns
if ! report=$(frit doctor 2>&1) && [[ $PREPARE == true && $report == *"$switch"* ]]; then
    sudo -n sysctl "$switch=0" || true
fi
report=$(frit doctor 2>&1) && status=0 || status=$?
echo "$report"
if ((status)); then
    printf '### Frit cannot run steps on this runner\n\n    %s\n' "${report//$'\n'/$'\n'    }" >> "$GITHUB_STEP_SUMMARY"
fi
exit "$status"
