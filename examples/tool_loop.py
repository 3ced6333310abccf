"""A tool call and its result, through Anthropic's SDK."""

import os

from anthropic import Anthropic

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [{"name": "get_weather", "description": "The weather in a city", "input_schema": CITY}]

client = Anthropic(base_url="http://127.0.0.1:8000", api_key=os.environ["FERRULE_KEY"])
messages = [{"role": "user", "content": "What is the weather in Oslo?"}]
request = {"model": client.models.list().data[0].id, "max_tokens": 200, "tools": TOOLS}

one_call = {"type": "any", "disable_parallel_tool_use": True}
call = client.messages.create(**request, messages=messages, tool_choice=one_call).content[-1]
weather = f"It is 17 degrees in {call.input['city']}."
result = {"type": "tool_result", "tool_use_id": call.id, "content": weather}
messages += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
reply = client.messages.create(**request, messages=messages, tool_choice={"type": "none"})
print(reply.content[-1].text)
