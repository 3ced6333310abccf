"""What a shop's back end does after a payment. FERRULE_KEY must be an admin's."""

import os
import uuid

import httpx2

admin = httpx2.Client(
    base_url="http://127.0.0.1:8000/admin", headers={"x-api-key": os.environ["FERRULE_KEY"]}
)


def post(path, **body):
    return admin.post(path, json=body).raise_for_status().json()


name = f"customer-{uuid.uuid4().hex[:8]}"
post("/accounts", name=name)
# With the payment's id as its reference, a top-up that is sent twice credits once.
post(f"/accounts/{name}/topups", tokens=1_000_000, reference=f"first-payment-of-{name}")
print(post(f"/accounts/{name}/keys", label="first")["key"])
