"""Calls a service with KServe's client and prints the results. It runs in its own environment."""

import asyncio
import json
import sys

import numpy as np
from httpx import HTTPStatusError
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig


async def main(url, model, row):
    client = InferenceRESTClient(RESTConfig(protocol="v2"))

    async def infer(values, binary, **options):
        tensor = InferInput("features", [1, len(values)], "FP32")
        tensor.set_data_from_numpy(np.array([values], np.float32), binary_data=binary)
        answer = await client.infer(url, InferRequest(model, [tensor], **options), model_name=model)
        return answer.get_output_by_name("risk").as_numpy().tolist()

    found = {
        "up": [
            await client.is_server_live(url),
            await client.is_server_ready(url),
            await client.is_model_ready(url, model),
        ],
        "risks": [
            await infer(row, False),
            await infer(row, True),
            await infer(row, True, parameters={"binary_data_output": True}),
        ],
    }
    try:
        await infer([500, *row[1:]], True)
    except HTTPStatusError as error:
        found["refusal"] = str(error)
    print(json.dumps(found))


asyncio.run(main(sys.argv[1], sys.argv[2], json.loads(sys.argv[3])))
