"""The units that everyday answers name, and how they convert."""

import re
from dataclasses import dataclass
from fractions import Fraction

# For each dimension, the names of each unit and its size. A name in the singular stands for its plural too.
_TABLE = {
    "time": {
        "millisecond ms": "0.001",
        "second sec s": "1",
        "minute min": "60",
        "hour hr h": "3600",
        "day": "86400",
        "week": "604800",
        "month": "2628000",
        "year yr": "31536000",
        "decade": "315360000",
        "century centuries": "3153600000",
    },
    "length": {
        "nanometer nanometre nm": "1e-9",
        "millimeter millimetre mm": "0.001",
        "centimeter centimetre cm": "0.01",
        "meter metre m": "1",
        "kilometer kilometre km": "1000",
        "inch inches": "0.0254",
        "foot feet ft": "0.3048",
        "yard yd": "0.9144",
        "mile mi": "1609.344",
    },
    "mass": {
        "microgram mcg μg": "1e-6",
        "milligram mg": "0.001",
        "gram g": "1",
        "kilogram kilo kg": "1000",
        "tonne ton": "1e6",
        "ounce oz": "28.349523125",
        "pound lb": "453.59237",
    },
    "volume": {
        "milliliter millilitre ml": "0.001",
        "liter litre l": "1",
        "teaspoon tsp": "0.00492892159375",
        "tablespoon tbsp": "0.01478676478125",
        "cup": "0.2365882365",
        "pint": "0.473176473",
        "quart": "0.946352946",
        "gallon gal": "3.785411784",
    },
    "length/time": {"mph": "0.44704", "kph kmh": "5/18"},
    "data": {"bit": "1/8", "byte": "1", "kilobyte kb": "1e3", "megabyte mb": "1e6", "gigabyte gb": "1e9"},
    "power": {"watt": "1", "kilowatt kw": "1e3", "megawatt mw": "1e6"},
    "energy": {"joule": "1", "kilojoule kj": "1e3", "kwh": "3.6e6"},
    "frequency": {"hertz hz": "1", "khz": "1e3", "mhz": "1e6", "ghz": "1e9"},
    "voltage": {"volt": "1"},
    "current": {"ampere amp": "1"},
    "dollars": {"dollar usd $": "1", "cent ¢": "0.01"},
    "euros": {"euro eur €": "1"},
    "sterling": {"gbp £": "1", "pence": "0.01"},
    "yen": {"yen ¥": "1"},
    "celsius": {"celsius centigrade °c": "1"},
    "fahrenheit": {"fahrenheit °f": "1"},
    "kelvin": {"kelvin": "1"},
    "morning": {"a.m am": "1"},
    "afternoon": {"p.m pm": "1"},
    "share": {"percent %": "0.01"},
}


@dataclass(frozen=True)
class Unit:
    dimension: str
    size: Fraction


_UNITS = {
    spelling: Unit(dimension, Fraction(size))
    for dimension, units in _TABLE.items()
    for names, size in units.items()
    for name in names.split()
    for spelling in ([name, f"{name}s"] if len(name) > 2 or name in ("hr", "lb", "yr") else [name])
}
PERCENT = _UNITS["%"]
_NAME = rf"(?:{'|'.join(map(re.escape, sorted(_UNITS, key=len, reverse=True)))})(?![^\W\d])"
_POWERS = {"square": 2, "sq": 2, "squared": 2, "cubic": 3, "cubed": 3, "2": 2, "3": 3}
UNIT = (
    rf"(?i:(?:degrees? )?(?:(?:square|sq\.?|cubic) )?{_NAME}(?: ?\^\{{[23]\}}| ?\^[23]|[23]\b| squared|"
    rf" cubed)?(?:(?:/| per | an? ){_NAME}(?:\^\{{2\}}|\^2)?)?)"
)


def unit_named(text: str) -> Unit:
    """The unit of a text that `UNIT` matches."""
    text, *rate = re.split("/| per | an? ", text.lower())
    words = re.findall(r"[ap]\.m|\d|[^\s\d^{}.]+", text)
    unit = next(_UNITS[word] for word in words if word in _UNITS)
    if power := next((_POWERS[word] for word in words if word in _POWERS), None):
        unit = Unit(f"{unit.dimension}^{power}", unit.size**power)
    for per in map(unit_named, rate):
        unit = Unit(f"{unit.dimension}/{per.dimension}", unit.size / per.size)
    return unit


def conversion(source: Unit, target: Unit) -> Fraction | None:
    """How many of `target` make one of `source`. None where they measure different things."""
    if source.dimension == target.dimension:
        return source.size / target.size
    if _UNITS["pound"] in (source, target) and _UNITS["£"] in (source, target):
        return Fraction(1)
    # "5 miles a day" is often shortened to "5 miles".
    shorter, longer = sorted((source, target), key=lambda unit: len(unit.dimension))
    if longer.dimension == f"{shorter.dimension}/time" and longer.size / shorter.size in _PER_TIME:
        return Fraction(1)
    return None


_PER_TIME = {1 / unit.size for unit in _UNITS.values() if unit.dimension == "time"}
