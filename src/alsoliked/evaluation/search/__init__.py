"""The search behind `auto`: `validation` holds data out, `climbing` tunes, `blending` and `pairing` combine."""
