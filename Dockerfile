# Corral's own image, for the uploader Job, `fetch`, the worker and the API. vLLM's serves models.
#
#   corral        Corral, the PostgreSQL driver and Prefect's Kubernetes worker. The default.
#   corral-torch  Also the `local` and `quantize` extras, several GB more: for --quantization,
#                 and for reward models and judges that run in process.

FROM python:3.11-slim AS base
RUN useradd --uid 2000 --create-home corral
# The base has no bytecode, and a pod cannot save any, so every wake would compile it again.
RUN python -m compileall -q /usr/local/lib/python3.*
ENV PYTHONUNBUFFERED=1 PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore
WORKDIR /home/corral
ENTRYPOINT ["corral"]
CMD ["--help"]

FROM base AS corral-torch
RUN --mount=target=/source \
    pip install --constraint /source/constraints.txt "/source[postgres,work-pool,local,quantize]"
USER 2000

FROM base AS corral
RUN --mount=target=/source \
    pip install --constraint /source/constraints.txt "/source[postgres,work-pool]"
USER 2000
