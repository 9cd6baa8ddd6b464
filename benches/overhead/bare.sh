#!/bin/sh
# The fewest git and agent calls that the job needs, with no record, guard or supervision.
# Usage: bare.sh WORKTREE BUGS AGENT...
set -eu
worktree=$1 bugs=$2
shift 2

review() {
    git diff main...HEAD >"$worktree.diff"
    for _ in 1 2; do
        echo '{"role": "review"}' | "$@" >/dev/null &
    done
    wait
}

git worktree add --quiet --detach "$worktree" HEAD
cd "$worktree"
bug=0
while [ "$bug" -lt "$bugs" ]; do
    review "$@"
    for role in triage fix; do
        echo "{\"role\": \"$role\", \"finding\": {\"file\": \"bugs/$bug.txt\"}}" | "$@" >/dev/null
    done
    git commit --quiet --all --message 'Mend it'
    bug=$((bug + 1))
done
review "$@"
git update-ref refs/bare/head HEAD
git worktree remove "$worktree"
