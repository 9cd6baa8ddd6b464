#!/bin/sh
# Ends the loop $ID if it has paused, adds its result to the job's summary, and stops the daemon.
set -eu

trap 'rlctl daemon stop' EXIT
rlctl cancel "$ID"
rlctl comment "$ID" --dry-run >>"$GITHUB_STEP_SUMMARY"
