"""The most that one request may ask for."""

MAX_BODY = 4 << 20  # bytes
MAX_BATCH = 10_000  # events, or pairs to predict
MAX_HISTORY = 10_000  # entries of a history or a filter, and a user's unlearnt events that a list reflects
MAX_N = 1_000
MAX_EXPLAINED = 100  # `n`, where each entry comes with its reasons
MAX_REASONS = 10  # for each entry of a list; the rest are added up
MAX_CONDITIONS = 20
MAX_TEXT = 1_000  # characters in an id, a title or a search
MAX_AMOUNT = 1e12  # of implicit feedback in one event
MAX_AHEAD = 86_400  # seconds by which a client's clock may run fast

BODY_TOO_LARGE = f"the body is larger than the limit of {MAX_BODY:,} bytes; send it in several requests"
