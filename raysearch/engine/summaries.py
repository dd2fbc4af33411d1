"""A selection as a record of `summary.json`."""

from raysearch.engine.snapshots import Incumbent, Selection
from raysearch.storage.summary import EnsembleRecord, MemberRecord, SelectionRecord


def summarize_selection(selection: Selection) -> SelectionRecord:
    search, best = selection.search, selection.best
    record = SelectionRecord(
        entry=search.entry.name,
        search=search.name,
        preparation=search.entry.preparation or None,
        searcher=search.entry.searcher.label,
        model=best.model,
        params=best.params,
        cv_score=best.result.score,
        evaluations=search.evaluation_count,
    )
    if len(search.models) > 1:
        weighted = zip(selection.members, selection.weights.weights.tolist(), strict=True)
        record["blend"] = EnsembleRecord(
            cv_score=selection.score,
            members=[
                {**_summarize_member(member), "weight": weight} for member, weight in weighted
            ],
        )
        ranked = sorted(search.models, key=lambda model: [i.loss for i in model.incumbents])
        record["models"] = [
            {**_summarize_member(model.incumbents[0]), "evaluations": model.evaluation_count}
            for model in ranked
            if model.incumbents
        ]
    return record


def _summarize_member(member: Incumbent) -> MemberRecord:
    return MemberRecord(model=member.model, params=member.params, cv_score=member.result.score)
