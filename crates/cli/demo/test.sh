for file in src/*.sh; do . "./$file"; done

expect() {
    got=$($1)
    [ "$got" = "$2" ] || { echo "$1: expected $2, got $got"; exit 1; }
}

expect "subtotal 100 250" 350
