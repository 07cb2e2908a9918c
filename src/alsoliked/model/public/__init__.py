"""A model as the public may ask it: an answer rests on at least three people, or on the catalogue alone.

`model` has the `PublicModel`, a `Recommender` that is made of parts which know no more than that. Its
`data` knows a rare item only by its row in the catalogue. Its `scorer` asks the real one only about items
that the same people have had, whom `cohorts` finds.

`live` gives that model at each moment of the live state. It goes by the times in `latest_people`, and
`lately` mixes what is popular now into its lists.
"""
