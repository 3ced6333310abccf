"""From a PDF, a DOCX or a photo to a typed record: python read_invoice.py [invoice.pdf]"""

import base64
import os
import sys
from pathlib import Path

from openai import OpenAI
from pydantic import BaseModel


class Invoice(BaseModel):
    vendor: str
    total: float


path = Path(sys.argv[1] if len(sys.argv) > 1 else "invoice.pdf")
data = base64.b64encode(path.read_bytes()).decode()
content = [
    {"type": "input_file", "filename": path.name, "file_data": data},
    {"type": "input_text", "text": "Extract the invoice as JSON."},
]
client = OpenAI(base_url="http://127.0.0.1:8000/v1", api_key=os.environ["FERRULE_KEY"])
reply = client.responses.parse(input=[{"role": "user", "content": content}], text_format=Invoice)
print(reply.output_parsed)
