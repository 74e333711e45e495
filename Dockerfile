# docker build -t tuneproof .
# docker run --gpus all -p 127.0.0.1:7860:7860 -v tuneproof:/data tuneproof
#
# torch brings its own CUDA libraries. For a smaller image without them: --build-arg TUNEPROOF_TORCH=cpu
FROM python:3.11-slim

ARG TUNEPROOF_TORCH=pypi
RUN useradd --create-home --uid 1000 tuneproof && install -d -o tuneproof /app /data
USER tuneproof
WORKDIR /app
COPY --chown=tuneproof . .
RUN PIP_NO_CACHE_DIR=1 ./run.sh --help

ENV TUNEPROOF_HOME=/data/workspace HF_HOME=/data/huggingface
VOLUME /data
EXPOSE 7860
# There is no login, so publish the port on the host's loopback only, as above.
CMD ["./run.sh", "ui", "--host", "0.0.0.0"]
