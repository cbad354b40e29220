# Two targets: cpu, which is the default, and cuda. See docs/deployment.md.
ARG PYTHON_IMAGE=python:3.14-slim-trixie

FROM ${PYTHON_IMAGE} AS wheel
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
# For gunicorn's parser, which has no Linux wheel. The final images have no compiler.
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev
COPY . /src
RUN python -m pip wheel --no-deps --wheel-dir /src/dist /src \
    && python -m venv --without-pip /opt/acsrisk

FROM wheel AS install-cuda
RUN python -m pip --python /opt/acsrisk/bin/python install "$(echo /src/dist/*.whl)[cuda,fast]"

FROM wheel AS install-cpu
# ONNX Runtime opens its GPU providers only on demand, and they are most of its size.
RUN python -m pip --python /opt/acsrisk/bin/python install "$(echo /src/dist/*.whl)[fast]" \
    && rm -f /opt/acsrisk/lib/*/site-packages/onnxruntime/capi/libonnxruntime_providers_cuda.so \
        /opt/acsrisk/lib/*/site-packages/onnxruntime/capi/libonnxruntime_providers_tensorrt.so

FROM ${PYTHON_IMAGE} AS runtime
# Beyond loopback the service starts only with API keys.
ENV PATH=/opt/acsrisk/bin:$PATH ACSRISK_HOST=0.0.0.0 ACSRISK_PORT=8000
COPY deploy/healthcheck.py /opt/healthcheck.py
# Numeric, so that Kubernetes can tell that it is not root.
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=120s \
    CMD ["python", "-I", "-S", "/opt/healthcheck.py"]
ENTRYPOINT ["acsrisk"]
CMD ["serve"]

FROM runtime AS cuda
# CUDA and cuDNN are wheels; the container runtime mounts the driver. `utility` brings NVML.
ENV ACSRISK_DEVICE=cuda NVIDIA_DRIVER_CAPABILITIES=compute,utility CUDA_CACHE_PATH=/tmp/cuda-cache
COPY --from=install-cuda /opt/acsrisk /opt/acsrisk

FROM runtime AS cpu
ENV ACSRISK_DEVICE=cpu
COPY --from=install-cpu /opt/acsrisk /opt/acsrisk
