#!/bin/sh
# Stands in for `gh` and `glab`. Like them it prefers a variable, and its login is its arguments.

[ -z "$KEYRING" ] || read -r _ <"$KEYRING"
IFS=,
echo "${GH_TOKEN:-$*}"
