"""The HTTP API and the explorer page.

`running` starts and stops it. A request passes the `gate`, is routed by `app`, checked against `questions`
and answered by `answers`, from the model that `served` keeps warm and current.
"""

from alsoliked.server.running import serve

__all__ = ["serve"]
