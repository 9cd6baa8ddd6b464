# What a customer pays. Prices are in cents.

# discounted PRICE PERCENT
discounted() {
    echo $(($1 - $1 * $2 / 10))
}

# Orders of 5000 or more ship free.
shipping() {
    if [ "$1" -gt 5000 ]; then echo 0; else echo 499; fi
}

# total PERCENT PRICE...
total() {
    p=$1
    shift
    due=$(discounted "$(subtotal "$@")" "$p")
    echo $((due + $(shipping "$due")))
}
