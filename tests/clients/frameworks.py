"""One agent in each framework calls a tool and answers from its result, whole and streamed.

`libraries.py` runs this in an environment that has the frameworks. The first call is forced,
since the test is of the protocol and a small model does not always choose to call.
"""

import asyncio
import os
import sys
from functools import partial

import agents
import pydantic_ai
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI

MODEL = os.environ["FERRULE_MODEL"]
QUESTION = "What is the temperature in Paris?"
SETTINGS = {"temperature": 0, "max_tokens": 100}
asked = []


def get_temperature(city: str) -> str:
    """Get the temperature in a city."""
    asked.append(city)
    return f"It is 17 degrees in {city}."


async def openai_agents(streamed):
    agent = agents.Agent(
        name="Weather",
        model=MODEL,
        tools=[agents.function_tool(get_temperature)],
        model_settings=agents.ModelSettings(tool_choice="required", **SETTINGS),
    )
    if not streamed:
        return (await agents.Runner.run(agent, QUESTION)).final_output
    run = agents.Runner.run_streamed(agent, QUESTION)
    async for _ in run.stream_events():
        pass
    return run.final_output


async def pydantic_agent(provider, streamed):
    def settings(_):
        # Under later versions of Anthropic's API, Pydantic AI leaves the temperature out.
        version = {"extra_headers": {"anthropic-version": "2023-06-01"}}
        return SETTINGS | version | {"tool_choice": "auto" if asked else "required"}

    async def listen(_, events):
        async for _ in events:
            pass

    agent = pydantic_ai.Agent(
        f"{provider}:{MODEL}", tools=[get_temperature], model_settings=settings
    )
    return (await agent.run(QUESTION, event_stream_handler=listen if streamed else None)).output


@wrap_model_call
async def call_first(request, handler):
    return await handler(request if asked else request.override(tool_choice="any"))


async def langchain_agent(chat_model, streamed):
    model = chat_model(model=MODEL, streaming=streamed, **SETTINGS)
    agent = create_agent(model, [get_temperature], middleware=[call_first])
    state = await agent.ainvoke({"messages": [("user", QUESTION)]}, {"recursion_limit": 10})
    return state["messages"][-1].text


AGENTS = {
    "openai-agents, Responses": openai_agents,
    "Pydantic AI, Chat": partial(pydantic_agent, "openai-chat"),
    "Pydantic AI, Responses": partial(pydantic_agent, "openai-responses"),
    "Pydantic AI, Messages": partial(pydantic_agent, "anthropic"),
    "LangChain, Chat": partial(langchain_agent, ChatOpenAI),
    "LangChain, Messages": partial(langchain_agent, ChatAnthropic),
}


async def passes(name, streamed):
    asked.clear()
    label = f"{name}, {'streamed' if streamed else 'whole'}"
    try:
        answer = await AGENTS[name](streamed)
        assert asked and "17" in answer, f"called for {asked}, then said {answer!r}"
    except Exception as error:
        print(f"FAILED  {label}: {error!r}")
        return False
    print(f"ok      {label}")
    return True


async def main():
    agents.set_tracing_disabled(True)
    return all([await passes(name, streamed) for name in AGENTS for streamed in (False, True)])


if __name__ == "__main__":
    sys.exit(not asyncio.run(main()))
