# `runtime` runs the live services. `train` adds torch, for the steps that fit a bundle.
FROM python:3.12-slim-bookworm AS runtime

RUN useradd --create-home --uid 1000 drivewatch && install -d -o drivewatch /data /bus
WORKDIR /src
COPY pyproject.toml README.md LICENSE ./
COPY configs configs
COPY controller controller
COPY drivewatch drivewatch
COPY evaluation evaluation
COPY guard guard
COPY monitor monitor
COPY pipeline pipeline
COPY services services
COPY sim_bridge sim_bridge
RUN pip install --no-cache-dir ".[carla]"

USER drivewatch
WORKDIR /data
ENV PYTHONUNBUFFERED=1
ENTRYPOINT ["drivewatch"]

FROM runtime AS train

USER root
WORKDIR /src
RUN pip install --no-cache-dir ".[carla,train]"
USER drivewatch
WORKDIR /data
