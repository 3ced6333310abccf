import json

import pytest

from tests.support.command import SMALL, Command
from tests.support.served import Customer, free_port


@pytest.fixture
def run(server):
    return Command(server.data_dir, server.database).run


def test_accounts_and_keys_are_managed_while_the_server_runs(server, run):
    name = "Zoë [bold]'; --"
    assert run("accounts", "create", name, "--tokens", 5000).returncode == 0
    key = run("keys", "create", name.upper()).stdout.removesuffix("\n")
    customer = Customer(server, server.with_store(lambda s: s.accounts.named(name)), key)
    customer.chat()
    for _ in range(2):
        run("accounts", "topup", name, "--tokens", 100, "--reference", "invoice 1")
    assert json.loads(run("accounts", "show", name, "--json").stdout)["tokens"] == 5097
    assert name in run("accounts", "list").stdout
    [listed] = json.loads(run("keys", "list", name, "--json").stdout)
    assert key not in listed.values()
    run("keys", "revoke", listed["id"])
    assert customer.post().status_code == 401


def test_verify_finds_a_balance_that_was_edited(server, client, run):
    assert run("ledger", "verify").returncode == 0
    edit = "UPDATE accounts SET tokens_credit = tokens_credit + ? WHERE id = ?"
    server.sql(edit, 1, client.id)
    result = run("ledger", "verify")
    server.sql(edit, -1, client.id)
    assert result.returncode == 1
    assert client.name in result.stdout


def test_pull_prints_the_path_alone(run):
    assert run("pull", f"{SMALL}:Q8_0").stdout.endswith("Q8_0.gguf\n")


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (
            '[models.m]\nsource = "x"\nslotz = 4',
            "[models.m]: Object contains unknown field `slotz`",
        ),
        ('[models.m]\nsource = "x"\nprice = { input = -1 }', "price"),
        ('default_model = "n"\n[models.m]\nsource = "x"', "default_model `n`"),
        ("[models", "Expected ']'"),
        ('\ufeff[models.m]\r\nsource = "./missing.gguf"\r\n', "missing.gguf"),
    ],
)
def test_a_bad_config_gives_one_plain_message(run, tmp_path, text, named):
    (tmp_path / "c.toml").write_text(text)
    result = run("serve", "--config", tmp_path / "c.toml", "--port", free_port())
    assert result.returncode == 1
    assert named in result.stderr
    assert result.stderr.count("\n") == 1
