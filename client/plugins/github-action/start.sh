#!/bin/sh
# Runs a loop on the pull request $PR, and exits with the loop's exit code.
set -euf

email=rlctl@example.invalid
git config --global --add safe.directory "$PWD"
# A push by this action starts another run of the workflow, which has nothing to add.
if [ "$(git log -1 --format=%ae "$HEAD_SHA")" = "$email" ]; then
    echo "The last commit is rlctl's own, so there is nothing new to review."
    exit 0
fi
git config --global user.name rlctl
git config --global user.email "$email"
git config --global credential.helper "!f() { echo username=rlctl; echo password=\$GITHUB_TOKEN; }; f"

# shellcheck disable=SC2086 # $FLAGS is a list.
if ! loop=$(rlctl start --pr "$PR" --check "$CHECK" $FLAGS --json); then
    printf '%s\n' "$loop"
    exit 2
fi
id=$(printf '%s\n' "$loop" | jq .id)
echo "id=$id" >>"$GITHUB_OUTPUT"
rlctl watch "$id"
