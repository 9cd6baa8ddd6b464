#!/bin/sh
# hold.sh NAME: tells the test that a run has got this far, and waits until the test lets it go.

gate=${0%/*}/gate-$1
echo $$ >>"$gate.held"
while [ -e "$gate.held" ] && [ ! -e "$gate.open" ]; do sleep 0.02; done
