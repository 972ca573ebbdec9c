"""The charts of past nights."""

from collections.abc import Sequence

from aucgap.checker.result import Chart, Mark, Night, Series


def charts(history: Sequence[Night]) -> list[Chart]:
    """One for each metric that was ever measured: on a shared axis, each would look flat."""
    calibrated = [Mark(axis="y", value=1, label="Calibrated")]
    metrics: tuple[tuple[str, str, list[float | None], list[Mark]], ...] = (
        ("AUC", "AUC", [night.auc for night in history], []),
        ("GAUC", "GAUC by user", [night.gauc for night in history], []),
        ("Calibration", "Predicted over observed", [n.calibration for n in history], calibrated),
    )
    return [
        Chart(
            kind="line",
            title=f"{name} by night",
            x_label="Night",
            y_label=unit,
            categories=[f"{night.date:%b} {night.date.day}" for night in history],
            series=[Series(name=name, y=values)],
            marks=marks,
        )
        for name, unit, values, marks in metrics
        if len(history) > 1 and any(value is not None for value in values)
    ]


def rules(history: Sequence[Night]) -> list[str]:
    """Every rule that any night knew, those that fired most often first."""
    names = {rule for night in history for rule in night.statuses}
    fired = ("warn", "fail", "error")
    return sorted(names, key=lambda r: (-sum(n.statuses.get(r) in fired for n in history), r))


def days_without_result(history: Sequence[Night]) -> int:
    dates = {night.date for night in history}
    return (max(dates) - min(dates)).days + 1 - len(dates) if dates else 0
