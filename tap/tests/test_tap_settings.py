"""Versions, layers and modes."""

from types import SimpleNamespace

import pytest

from credence_tap import settings
from credence_tap.errors import UnsupportedError
from credence_tap.messages import INTERNAL_KEY, Order, order_of


@pytest.mark.parametrize(
    ("setting", "count", "layers"),
    [
        (None, 30, [19]),
        (True, 32, [20]),
        ({}, 28, [18]),
        (None, 36, [22]),
        ({"layers": [9, 0, 9]}, 10, [0, 9]),
    ],
)
def test_layers_default_to_five_eighths_of_the_depth(setting: object, count: int, layers: list[int]) -> None:
    assert settings.choose_layers(setting, count) == layers


@pytest.mark.parametrize(
    "setting",
    [
        "on",
        {"layer": [1]},
        {"layers": 3},
        {"layers": []},
        {"layers": [30]},
        {"layers": [-1]},
        {"layers": [True]},
    ],
)
def test_a_bad_setting_is_refused(setting: object) -> None:
    with pytest.raises(UnsupportedError):
        settings.choose_layers(setting, 30)


def test_only_known_versions_pass() -> None:
    for version in ("0.32.0", "0.36.2+cu130", "0.36.1rc1"):
        settings.check_version(version)
    for version in ("0.33.0", "0.320.0", "0.3.2", "dev"):
        with pytest.raises(UnsupportedError, match=version):
            settings.check_version(version)


def test_only_false_turns_the_tap_off_by_flag() -> None:
    assert settings.disabled_by_flag({"credence_tap": False})
    assert not any(map(settings.disabled_by_flag, [{}, None, {"credence_tap": {}}]))


def test_only_a_well_formed_order_counts() -> None:
    def read(value: object) -> Order | None:
        return order_of(SimpleNamespace(extra_args={INTERNAL_KEY: value}))

    order = Order("ticket", "raw:1", 0)
    assert read(order.pack()) == order
    for forged in (list(order), "raw:1", {"source": "raw:1"}, order.pack() | {"prompt_from": "0"}):
        assert read(forged) is None
    assert order_of(None) is None
