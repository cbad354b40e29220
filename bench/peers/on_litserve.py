"""A LitServe server."""

import litserve
from stock import SETTINGS, Stock


class Api(litserve.LitAPI):
    def setup(self, device: str) -> None:
        self._stock = Stock()

    def predict(self, requests: dict | list[dict]) -> list:
        if isinstance(requests, list):  # Batched, and then only single patients are sent.
            risks = self._stock.risks([request["rows"][0] for request in requests])
            return risks[:, None].tolist()
        work = self._stock.screen if requests["screen"] else self._stock.risks
        return work(requests["rows"]).tolist()


if __name__ == "__main__":
    api = Api(max_batch_size=32, batch_timeout=0.001) if SETTINGS["batched"] else Api()
    server = litserve.LitServer(api, accelerator="cpu", timeout=False, fast_queue=True)
    server.run(
        host="127.0.0.1", port=SETTINGS["port"], log_level="warning", generate_client_file=False
    )
