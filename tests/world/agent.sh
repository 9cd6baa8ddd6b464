#!/bin/sh
# The tests' `command` agent. By default it works on markers in the files named *.txt:
#
#   BUG name     reported, confirmed, and fixed by turning it into "ok name"
#   FALSE name   reported, and rejected in triage
#
# A test changes a role by writing ROLE.sh beside this file, which can call all that is below.

here=${0%/*}
request=$(mktemp "$here/calls/XXXXXX")
cat >"$request"
# One quick process for the three fields, since the tests run this thousands of times.
{
    IFS='"' read -r _ _ _ _ _ role
    IFS='"' read -r _ _ round _ _ _ _ _ _ _ _ title
} <<END
$(grep -oE '^\{"protocol":1,"role":"[a-z]*|,"round":[0-9]*,"finding":(\{"id":"F[0-9]*","title":"[^"]*)?' "$request")
END
round=${round#:} round=${round%,}
cost=0.01
echo "$role ${request##*/} $$" >>"$here/calls.log"

answer() {
    printf '{"output":%s,"cost_usd":%s,"session_id":"%s"}\n' "$1" "$cost" "${request##*/}"
    exit 0
}

# fail KIND [RESETS_AT]
fail() {
    printf '{"error":{"kind":"%s","message":"made-up %s","resets_at":%s},"cost_usd":%s}\n' \
        "$1" "$1" "${2:-null}" "$cost"
    exit 0
}

# finding TITLE FILE LINE [SEVERITY [CATEGORY]]
finding() {
    printf '{"title":"%s","body":"%s","file":"%s","line":%s,"severity":"%s","category":"%s",' \
        "$1" "$1" "$2" "$3" "${4:-high}" "${5:-correctness}"
    printf '"failure_scenario":"Run it, and it goes wrong.","same_as":null}\n'
}

# report [FINDINGS, one per line]
report() {
    decision=approved
    [ -z "$1" ] || decision=changes_requested
    list=$(printf %s "$1" | paste -s -d, -)
    answer "{\"reviewed\":true,\"decision\":\"$decision\",\"summary\":\"Read it.\",\"findings\":[$list],\"limitations\":[]}"
}

# decide DECISION [SEVERITY [REGRESSION]]
decide() {
    answer "{\"decision\":\"$1\",\"reason\":\"Traced it.\",\"severity\":\"${2:-high}\",\"regression\":${3:-false}}"
}

# edited [STATUS]
edited() { answer "{\"status\":\"${1:-done}\",\"summary\":\"Mend $title\"}"; }

# say TEXT, as it stands in a JSON string
say() { answer "\"$1\""; }

verdict() { answer "{\"passed\":$1,\"reason\":\"Looked again.\"}"; }

# Succeeds only the first time for each name.
first() { mkdir "$here/first-$1" 2>/dev/null; }

# Whether the request, prompt included, holds this text.
asked() { grep -qF -- "$1" "$request"; }

hold() { sh "$here/hold.sh" "$1"; }

markers() {
    git grep -n -o -I -E '(BUG|FALSE) [a-z]+' -- '*.txt' |
        while IFS=: read -r file line marker; do finding "$marker" "$file" "$line"; done
}

mend() {
    git grep -l -F "$title" -- '*.txt' | while read -r file; do
        LC_ALL=C sed "s/$title/ok ${title#* }/" "$file" >"$request.edit" && cat "$request.edit" >"$file"
    done
}

echo "$role of round $round"
# shellcheck source=/dev/null
[ ! -f "$here/$role.sh" ] || . "$here/$role.sh"

case $role in
review) report "$(markers)" ;;
triage) case $title in FALSE*) decide reject ;; *) decide fix ;; esac ;;
fix) mend && edited ;;
verify) if git grep -q -F "$title" -- '*.txt'; then verdict false; else verdict true; fi ;;
work) say Worked. ;;
*) fail other ;;
esac
