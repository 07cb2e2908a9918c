"""The rules that every algorithm keeps, as checks that you can run on your own. They need no test runner."""

from alsoliked.errors import AlsoLikedError
from alsoliked.model.fitting import Spec
from alsoliked.progress import notices
from alsoliked.testing.checks import CHECKS, Case
from alsoliked.testing.samples import SAMPLES

__all__ = ["CHECKS", "SAMPLES", "Case", "check_algorithm"]


def check_algorithm(algorithm: Spec) -> None:
    """Run every check, on made-up ratings, implicit feedback and ordered data, wherever its needs are met.

    Raises an `AssertionError` that lists each rule that was broken. An error in the algorithm passes through.

    Args:
        algorithm: A SPEC, an algorithm or its class. It must be registered, since its models are reloaded.
    """
    cases = [case for sample in SAMPLES if (case := Case(algorithm, sample)).is_suited]
    if not cases:
        raise AlsoLikedError(f"{algorithm} can be fitted to none of the samples, so nothing was checked")
    failures = []
    with notices(shown=False):
        for case in cases:
            for check in CHECKS:
                try:
                    check(case)
                except AssertionError as failure:
                    failures.append(f"{check.__name__} ({case.sample}): {failure}")
    if failures:
        raise AssertionError("\n".join([f"{len(failures)} of the checks failed:", *failures]))
