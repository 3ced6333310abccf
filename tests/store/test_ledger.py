import asyncio
import sqlite3
import time

import asyncpg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ferrule.config import Plan
from ferrule.core.errors import ApiError, SetupError
from ferrule.core.request import new_id
from ferrule.store import migrations, open_store
from ferrule.store.accounts import NewAccount, Terms, TopUp
from ferrule.store.audit import differences
from ferrule.store.ledger import Charge, Claim

AMOUNT = st.integers(0, 100)
ACTIONS = st.lists(
    st.tuples(
        st.sampled_from(["hold", "settle", "renew", "expire", "topup"]), st.integers(0, 5), AMOUNT
    ),
    max_size=40,
)


@pytest.fixture(scope="module")
def place(new_database):
    return new_database()


def run(folder, scenario, name=None):
    async def main():
        async with open_store(folder) as store:
            await scenario(store, (await store.accounts.create(NewAccount(name or new_id()))).id)

    asyncio.run(main())


def claim(account, request, amount):
    return Claim(f"{account}-{request}", account, "key", "model", "tokens", "{}", amount)


async def succeeds(action):
    try:
        await action
    except ApiError:
        return False
    return True


@settings(max_examples=60)
@given(ACTIONS)
def test_the_ledger_agrees_with_plain_arithmetic(place, actions):
    async def scenario(store, account):
        total, holds, noted, references, made = 0, {}, {}, set(), []
        for action, pick, amount in actions:
            free = total - sum(holds.values())
            request = made[pick % len(made)] if made else -1
            if action == "hold":
                made.append(request := len(made))
                assert await succeeds(store.ledger.hold(claim(account, request, amount))) == (
                    amount <= free
                )
                holds |= {request: amount} if amount <= free else {}
            elif action == "settle":
                settled = await store.ledger.settle(
                    claim(account, request, 0), "completed", Charge(amount)
                )
                assert settled == (request in holds)
                total -= min(amount, holds.pop(request, 0))
            elif action == "renew":
                assert await store.ledger.renew(claim(account, request, 0), Charge(amount)) == (
                    request in holds
                )
                noted[request] = amount
            elif action == "expire":
                await store.ledger.expire(time.time() + 60)
                total -= sum(min(noted.get(r, 0), holds.pop(r)) for r in list(holds))
            elif amount := amount * 3 - 60:
                await succeeds(store.accounts.top_up(account, TopUp(amount, reference=str(pick))))
                if pick not in references and free + amount >= 0:
                    references.add(pick)
                    total += amount
            purse = (await store.accounts.get(account)).tokens
            assert (purse.total, purse.held) == (total, sum(holds.values()))
            assert purse.available >= 0
        assert await differences(store.database) == []

    run(place, scenario)


def test_holds_that_share_a_commit_are_judged_one_by_one(place):
    async def scenario(store, account):
        await store.accounts.top_up(account, TopUp(250))
        holds = (succeeds(store.ledger.hold(claim(account, n, 100))) for n in range(300))
        assert sum(await asyncio.gather(*holds)) == 2

    run(place, scenario)


@pytest.mark.parametrize("statement", ["UPDATE ledger SET credit = 9", "DELETE FROM ledger"])
def test_the_ledger_is_append_only(place, statement):
    async def scenario(store, account):
        await store.accounts.top_up(account, TopUp(5))
        with pytest.raises((sqlite3.IntegrityError, asyncpg.RaiseError), match="append-only"):
            async with store.database.transaction() as tx:
                await tx.run(statement)

    run(place, scenario)


def test_a_migration_applies_once_and_an_older_program_refuses_the_result(
    new_database, monkeypatch
):
    async def credit(store, account):
        await store.accounts.top_up(account, TopUp(5))

    async def balance():
        async with open_store(place) as store:
            return (await store.accounts.named("A")).tokens.total

    run(place := new_database(), credit, "a")
    with monkeypatch.context() as patch:
        patch.setattr(migrations, "STEPS", [*migrations.STEPS, ["CREATE TABLE later (a BIGINT)"]])
        assert [asyncio.run(balance()) for _ in range(2)] == [5, 5]
    with pytest.raises(SetupError, match="Upgrade Ferrule"):
        asyncio.run(balance())


@settings(max_examples=40)
@given(st.lists(st.tuples(st.sampled_from(["hold", "settle", "renewal"]), AMOUNT), max_size=25))
def test_an_allowance_goes_first_and_never_carries_over(place, actions):
    async def scenario(store, account):
        store.plans.named = {"p": Plan(tokens=100)}
        await store.accounts.amend(account, Terms(plan="p"))
        await store.accounts.top_up(account, TopUp(150))
        holds, spent, periods = [], 0, 1
        for number, (action, amount) in enumerate(actions):
            before = (await store.accounts.get(account)).tokens
            if action == "hold":
                if await succeeds(store.ledger.hold(held := claim(account, number, amount))):
                    holds.append(held)
            elif action == "settle" and holds:
                held = holds.pop(amount % len(holds))
                assert await store.ledger.settle(held, "completed", Charge(amount))
                spent += min(amount, held.amount)
            elif action == "renewal":
                periods += 1
                async with store.database.transaction() as tx:
                    await tx.run("UPDATE accounts SET renews_at = 1 WHERE id = ?", account)
                renewed = (await store.accounts.get(account)).tokens
                assert renewed.available == 100 + before.credit - before.held_credit
            purse = (await store.accounts.get(account)).tokens
            assert purse.available >= 0
            assert periods > 1 or purse.total == 250 - spent
            assert spent + purse.total <= 150 + 100 * periods
        assert await differences(store.database) == []

    run(place, scenario)
