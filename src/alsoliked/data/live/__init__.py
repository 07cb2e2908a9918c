"""Live state: what is known about each item at one moment, and how events move it on.

It is a fold. `changes` says what some events did to their pairs, and `Now.plus` gives the next moment. A
server, the second stage's training and `evaluate` all run that one fold. `tally` has the decaying sums that
the counts are made of, and `activity` the counts that the second stage uses. `impressions` works out what a
user was shown and ignored, and `timeline` runs the fold over a held-out period.
"""
