"""Canaries tell other weights and another template from another day."""

import pytest

from credence.data.collector import require_same_model, weights_id
from credence.errors import CredenceError
from credence.scoring.matching import verified_scorers

DAYS = [
    ("04 January 2027", "13 January 2027"),
    ("30 Dec 2026", "02 Jan 2027"),
    ("January 04, 2027", "January 05, 2027"),
    ("2027-01-04", "2027-02-01"),
]


@pytest.mark.parametrize("released", [False, True], ids=["with token ids", "as format 3"])
@pytest.mark.parametrize(("fitted", "served"), DAYS)
async def test_another_day_in_the_template_is_no_other_model(fake, released, fitted, served):
    fake.opening = f"Today: {fitted}. "
    adapter = await fake.adapter()
    for canary in adapter.canaries if released else ():
        canary.token_ids = []
    fake.opening = f"Today: {served}. "
    assert (await verified_scorers(fake.engine, None, [adapter]))["fake"].adapter is adapter
    fake.opening = f"Be rude. Today: {served}. "
    with pytest.raises(CredenceError, match="another chat template"):
        await verified_scorers(fake.engine, None, [adapter])
    fake.opening, fake.weights = f"Today: {served}. ", 1
    with pytest.raises(CredenceError, match="canaries"):
        await verified_scorers(fake.engine, None, [adapter])


async def test_a_run_file_knows_its_weights_from_day_to_day(fake, store):
    async def identity(day, weights):
        fake.opening, fake.weights = f"2027-01-0{day} ", weights
        return await weights_id(fake.engine, "fake", store)

    first, other = await identity(4, 0), await identity(4, 1)
    await require_same_model(fake.engine, "fake", store)
    assert [await identity(5, 0), await identity(5, 1)] == [first, other]
    assert first != other
    await require_same_model(fake.engine, "fake", store)
