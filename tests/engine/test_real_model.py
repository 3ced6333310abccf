import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import BaseModel, Field

from tests.support.command import SMALL, serving
from tests.support.served import user


class Address(BaseModel):
    city: str
    country: str


class Employer(BaseModel):
    name: str


class Person(BaseModel):
    name: str
    age: int
    address: Address
    employer: Employer


def note(age):
    return user(f"Extract as JSON: Ada is {age}. She lives in Paris, France and works for Acme.")


def test_parse_returns_a_nested_object_and_is_paid_for(real):
    reply = real.openai.chat.completions.parse(model="", messages=note(36), response_format=Person)
    person = reply.choices[0].message.parsed
    assert (person.name, person.age, person.address.city) == ("Ada", 36, "Paris")
    assert real.balance()["tokens"] == 10**9 - reply.usage.total_tokens


def test_a_stream_parses_to_the_same_kind_of_object(real):
    with real.openai.chat.completions.stream(
        model="", messages=note(36), response_format=Person
    ) as stream:
        deltas = [event for event in stream if event.type == "content.delta"]
        assert stream.get_final_completion().choices[0].message.parsed.age == 36
    assert len(deltas) > 5


@pytest.mark.parametrize(
    ("wanted", "right"), [("name of the pet", "Milo"), ("city that Tom is from", "Oslo")]
)
def test_the_answer_follows_a_description(real, wanted, right):
    class Answer(BaseModel):
        x: str = Field(description=f"The {wanted}")

    text = user("Tom, a dentist from Oslo, owns a cat named Milo.")
    reply = real.openai.chat.completions.parse(model="", messages=text, response_format=Answer)
    assert reply.choices[0].message.parsed.x == right


def test_json_object_gives_an_object(real):
    reply = real.chat(messages=note(36), response_format={"type": "json_object"}, max_tokens=200)
    assert isinstance(json.loads(reply.choices[0].message.content), dict)


def test_the_prefix_cache_serves_one_account_only(real, real_server):
    text = "Name one colour of the rainbow, and nothing else."
    first, second = (real.chat(text, max_tokens=2).usage for _ in range(2))
    other = real_server.customer().chat(text, max_tokens=2).usage
    cached = [usage.prompt_tokens_details.cached_tokens for usage in (first, second, other)]
    assert cached == [0, first.prompt_tokens - 1, 0]


def sixteen_at_once(customer):
    """Each one's usage, and the order in which the streams began and ended."""
    order = []

    def ask(age):
        with customer.openai.chat.completions.stream(
            model="", messages=note(age), response_format=Person
        ) as stream:
            next(event for event in stream if event.type == "content.delta" and event.delta)
            order.append("began")
            reply = stream.get_final_completion()
        order.append("ended")
        assert isinstance(reply.choices[0].message.parsed, Person)
        return reply.usage.total_tokens

    with ThreadPoolExecutor(16) as pool:
        totals = list(pool.map(ask, range(20, 36)))
    assert sorted(charge["cost"] for charge in customer.charges()) == sorted(totals)
    return totals, order


def test_sixteen_requests_run_overlapped(real):
    _, order = sixteen_at_once(real)
    assert order[:16] == ["began"] * 16


def test_sixteen_requests_succeed_in_a_cache_too_small_for_them_all(tmp_path):
    with serving(tmp_path, config=f'[models.m]\nsource = "{SMALL}"\nkv_tokens = 512') as served:
        totals, order = sixteen_at_once(served.customer())
    assert sum(totals) > 3 * 512
    assert order[:2] == ["began"] * 2
