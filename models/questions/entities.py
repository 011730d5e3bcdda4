"""Countries, cities, films and laureates, each with a few attributes that have short values."""

import re
from dataclasses import dataclass

from credence.engines.base import Json
from questions.public import PublicSets
from questions.wording import is_unseen, templates


@dataclass(frozen=True)
class Entity:
    kind: str
    name: str
    values: dict[str, list[str]]  # the accepted answers for each attribute
    pronoun: str

    def wordings(self, attribute: str, form: str = "ask") -> list[str]:
        return list(templates("entities.toml")[self.kind][attribute][form])


def entities(public: PublicSets, unseen: bool = False) -> list[Entity]:
    found = []
    for kind, attributes in templates("entities.toml").items():
        for row in public.rows(kind):
            values = {name: some for name in attributes if (some := _values(row["facts"], name))}
            pronoun = {"male": "he", "female": "she"}.get(row["facts"].get("gender"), "it")
            # Laureates outnumber all the others, and are the least known.
            is_kept = kind != "nobel" or is_unseen(f"kept {row['name']}", 0.3)
            if values and is_kept and is_unseen(row["name"], 0.3) == unseen:
                found.append(Entity(kind, row["name"], values, pronoun))
    return found


def _values(facts: Json, attribute: str) -> list[str]:
    """Nothing where the source hedges, as in "no official capital; offices in Yaren"."""
    value = facts.get(attribute) or ""
    if isinstance(value, list):
        return value
    if attribute == "independence":
        return re.findall(r"^\d+ \w+ (\d{4}) \(from [^;]*$", value)
    value = re.sub(r" [\d,]+ m$", "", str(value))
    return [value] if re.fullmatch(r"[^;(,]{2,30}", value) else []
