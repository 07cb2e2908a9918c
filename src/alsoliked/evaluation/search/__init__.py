"""`auto`'s search: `validation` holds data out, `climbing` tunes, `blending` and `pairing` combine."""
