"""Everything that a report shows, in whatever form."""

from dataclasses import dataclass

from alsoliked.data.interactions import Interactions
from alsoliked.evaluation.cross_validation import CrossValidation
from alsoliked.evaluation.report import wording
from alsoliked.evaluation.results import Results


@dataclass(frozen=True)
class Summary:
    source: str | None
    sizes: dict[str, int]
    cross_validation: CrossValidation
    results: Results
    verdict: wording.Verdict
    findings: list[str]
    notes: list[str]

    @classmethod
    def of(cls, data: Interactions, cross_validation: CrossValidation, split_notes: list[str]) -> "Summary":
        results = Results.of(cross_validation)
        verdict = wording.verdict(results, cross_validation.rules.n)
        return cls(
            source=wording.without_folders(data.report.how.get("source")),
            sizes={
                "ratings" if data.scale else "interactions": len(data),
                "users": data.n_users,
                "items": data.n_items,
            },
            cross_validation=cross_validation,
            results=results,
            verdict=verdict,
            findings=wording.findings(results, verdict.outcome),
            notes=wording.notes(cross_validation, results, split_notes, data.scale is not None),
        )
