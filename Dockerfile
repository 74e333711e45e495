# docker compose up            on an NVIDIA GPU, with vLLM. It is the last target, so a Docker Space builds it.
# docker compose up cpu        without a GPU, and far smaller
FROM python:3.11-slim AS base
RUN useradd --create-home --uid 1000 tuneproof && install -d -o tuneproof /app /data
WORKDIR /app
ENV TUNEPROOF_HOME=/data/workspace HF_HOME=/data/huggingface PIP_NO_CACHE_DIR=1
EXPOSE 7860
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import urllib.request as u; u.build_opener(u.ProxyHandler({})).open('http://127.0.0.1:7860/health', timeout=10)"]
# Off loopback the page needs a login. Without TUNEPROOF_PASSWORD, one is made and printed.
CMD ["/app/.venv/bin/tuneproof", "ui", "--host", "0.0.0.0"]

FROM base AS cpu
USER 1000
COPY --chown=1000 . .
RUN TUNEPROOF_TORCH=cpu bash run.sh --help

# torch and vLLM bring their own CUDA libraries. Triton compiles its kernels' launchers with gcc.
FROM base AS cuda
# hadolint ignore=DL3008
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev && rm -rf /var/lib/apt/lists/*
USER 1000
COPY --chown=1000 . .
ARG TUNEPROOF_TORCH=pypi
# Through bash, since a file that was uploaded to a Space is not executable.
RUN bash run.sh --help && if [ "$TUNEPROOF_TORCH" = pypi ]; then bash run.sh install vllm; fi
