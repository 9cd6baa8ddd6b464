#!/bin/sh
# Passes for claude 2.1.358. A run does what `claude-run.sh` says, with the functions below.

case "$*" in
--version) echo "2.1.358 (Claude Code)" && exit ;;
--help)
    echo "--include-partial-messages --json-schema --max-budget-usd --no-session-persistence"
    echo "--permission-prompts --restricted --safe-mode --strict-mcp-config --tools" && exit
    ;;
"auth status") echo '{"loggedIn":true,"authMethod":"claude.ai","apiProvider":"firstParty"}' && exit ;;
esac

here=${0%/*}/../agent
cat >/dev/null
while [ $# -gt 0 ] && [ "$1" != --max-budget-usd ]; do shift; done
echo "$2" >>"$here/budgets"
responses=0

hold() { sh "$here/hold.sh" "$1"; }

# respond MODEL INPUT_TOKENS
respond() {
    responses=$((responses + 1))
    printf '{"type":"assistant","message":{"id":"m%s","model":"%s","usage":{"input_tokens":%s}}}\n' \
        "$responses" "$1" "$2"
}

# window SHARE RESETS_AT
window() {
    printf '{"type":"rate_limit_event","rate_limit_info":{"utilization":%s,"resetsAt":%s}}\n' "$1" "$2"
}

# approve [DOLLARS]
approve() {
    printf '{"type":"result","subtype":"success","is_error":false,"total_cost_usd":%s,' "${1:-null}"
    echo '"structured_output":{"reviewed":true,"decision":"approved","summary":"Fine.","findings":[],"limitations":[]}}'
}

# shellcheck source=/dev/null
. "$here/claude-run.sh"
