"""MLServer's custom runtime."""

from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceRequest, InferenceResponse
from stock import Stock


class Runtime(MLModel):
    async def load(self) -> bool:
        self._stock = Stock()
        return True

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        work = self._stock.screen if payload.id == "screen" else self._stock.risks
        output = NumpyCodec.encode_output("risk", work(NumpyCodec.decode_input(payload.inputs[0])))
        return InferenceResponse(model_name=self.name, outputs=[output])
