"""Opening adapters of earlier formats."""

from credence.adapter.calibration import is_own_data
from credence.adapter.feature_names import READ_FEATURES
from credence.engines.base import Json


def from_format_3(content: Json) -> Json:
    """The same adapter in format 4, with every weight as it was."""
    content = content | {"format_version": 4}
    content["readouts"] = {
        purpose: readout | {"features": READ_FEATURES[purpose]}
        for purpose, readout in content["readouts"].items()
    }
    if scope := content.pop("supplied_scope", None):
        content["head_scopes"] = {"supplied": scope}
    content["data"] = [
        data | {"use": "supplied" if "(supplied" in data["source"] else "answers"} for data in content["data"]
    ]
    # Format 3 measured neither of these apart, so they stand on the answers' scores that they combine.
    held_out = content["held_out"]
    content["held_out"] = held_out | {part: {"as": "all"} for part in ("votes", "sca") if content.get(part)}
    # Its records do not name their source, so they are the user's own only if all graded sources are.
    graded = [data for data in content["data"] if data["accuracy"] is not None]
    own = all(is_own_data(data["source"], data["credit"]) for data in graded)
    if evidence := content.get("evidence"):
        content["evidence"] = {
            part: [r | {"own": own} for r in records] for part, records in evidence.items()
        }
    return content
