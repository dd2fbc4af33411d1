"""Migrations of stored settings from earlier run formats."""

from typing import Any

RANGE_KEYS_OF_FORMAT_1 = {"low", "high", "log", "step", "integer"}


def migrate_settings(settings: dict[str, Any], version: int) -> None:
    """Rewrite `settings` of format `version` in place, so that they keep their meaning."""
    if version > 1:
        return
    settings.setdefault("deterministic", True)  # format 1 had only ordered runs
    # Format 1 passed a nested mapping on as a constant, which is now written in a list.
    models = settings.get("models")
    for owner in [settings, *(models if isinstance(models, list) else [models])]:
        space = owner.get("space", {}) if isinstance(owner, dict) else {}
        for name, spec in space.items():
            if isinstance(spec, dict) and RANGE_KEYS_OF_FORMAT_1.isdisjoint(spec):
                space[name] = [spec]
