"""The most that one request may ask for."""

MAX_BODY = 4 << 20  # bytes
MAX_QUERY = 64 << 10  # bytes
MAX_IN_QUERY = 1_000  # items of one filter
MAX_BATCH = 10_000  # events, or pairs to predict
MAX_HISTORY = 10_000  # of a history or filter in a body, and of a user's unlearnt events in a list
MAX_N = 1_000
MAX_EXPLAINED = 100  # `n`, where each entry comes with its reasons
MAX_REASONS = 10  # for each entry of a list; the rest are added up
MAX_CONDITIONS = 20
MAX_TEXT = 1_000  # characters in an id, a title or a search
MAX_AMOUNT = 1e12  # of implicit feedback in one event
MAX_AHEAD = 86_400  # seconds by which a client's clock may run fast

BODY_TOO_LARGE = f"the body is larger than the limit of {MAX_BODY:,} bytes; send it in several requests"
QUERY_TOO_LONG = f"the query is past the limit of {MAX_QUERY:,} bytes, or of {MAX_IN_QUERY:,} items a filter"
